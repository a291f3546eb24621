// Package tracing turns a workflow into one trace, whichever replicas come to own it.
//
// Every ID follows from the workflow's UID, and a span is sent only once its end is stored. So
// no span is ever open in a process, and any owner can send any of them. Whoever ends the
// workflow sends all that it has not sent itself, since a crash may have lost them.
//
// A run that `argo retry` begins has spans of its own, under the first run's.
//
// The package edits no workflow or pod. It returns the annotations and variables that name a trace, and the reconciler sets them.
package tracing
