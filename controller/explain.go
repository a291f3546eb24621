package controller

import (
	"context"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/inspect/explain"
	"oarlock.dev/oarlock/controller/internal/inspect/locklist"
)

// Explanation says what one workflow waits on, or why it failed or was slow.
type Explanation = explain.Explanation

// Wait is one thing that a workflow waits on.
type Wait = explain.Wait

// Failure is one cause of a workflow's failure.
type Failure = explain.Failure

// FailureLog says where the whole of a failed step's log is.
type FailureLog = explain.Log

// Delay is a wait that is over.
type Delay = explain.Delay

// Rerun says what a retry of a failed workflow would do.
type Rerun = explain.Rerun

// Warning is a Warning Event of a pod.
type Warning = explain.Warning

// Place is where a workflow stands in the queue of one lock.
type Place = locklist.Place

// Explain returns what the named workflow waits on or, with no name, what every unfinished one in the namespace does.
// An empty namespace means all. It only reads, with the caller's own permissions. It asks no replica, so it also
// answers when none is running.
func Explain(ctx context.Context, cluster *rest.Config, namespace, name string) ([]Explanation, error) {
	return explain.Workflows(ctx, cluster, namespace, name)
}

// ExplainFound is Explain for workflows that a Finder has found, in the same order.
func ExplainFound(ctx context.Context, finder *Finder, found []*Found) ([]Explanation, error) {
	return explain.Found(ctx, finder, found)
}
