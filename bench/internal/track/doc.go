// Package track follows workflows and pods from outside, apart from the controller and its proxy.
//
// A [Ledger] is the record of one trial: it is told what was seen and when, and does no I/O. A [Watcher] feeds it
// from one watch of pods and one of workflows in each namespace. While the clock runs, only a workflow's metadata is
// decoded. Every version goes to a file, which [Watcher.Audit] reads afterwards, when the processor is free.
package track
