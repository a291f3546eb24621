package controller

import (
	"context"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/inspect/explain"
	"oarlock.dev/oarlock/controller/internal/inspect/locklist"
)

// Explanation says what one workflow waits on.
type Explanation = explain.Explanation

// Wait is one thing that a workflow waits on.
type Wait = explain.Wait

// Place is where a workflow stands in the queue of one lock.
type Place = locklist.Place

// Explain returns what the named workflow waits on or, with no name, what every unfinished one in the namespace does.
// An empty namespace means all. It only reads, with the caller's own permissions. It asks no replica, so it also
// answers when none is running.
func Explain(ctx context.Context, cluster *rest.Config, namespace, name string) ([]Explanation, error) {
	return explain.Workflows(ctx, cluster, namespace, name)
}
