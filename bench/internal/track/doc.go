// Package track follows workflows and pods from outside, apart from the controller and its proxy.
//
// A [Recorder] holds the record of one trial. It is told what was seen and when, and does no I/O. A [Watcher] feeds it from
// one watch of pods and one of workflows in each namespace. During the measurement only a workflow's metadata is decoded.
// Every version also goes to a file, which [Watcher.Audit] reads afterwards, when the processor is free.
package track
