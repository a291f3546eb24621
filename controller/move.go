package controller

import (
	"context"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/migrate/filter"
	"oarlock.dev/oarlock/controller/internal/migrate/mover"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/sleep"
)

// FilterOptions configure the sidecar of Argo's controller.
type FilterOptions = filter.Options

// RunFilter keeps the namespaces that Oarlock has adopted from Argo's controller, until ctx ends.
func RunFilter(ctx context.Context, o FilterOptions) error { return filter.Run(ctx, o) }

// Move does the replicas' part in moving namespaces, with the caller's permissions, until ctx ends. So namespaces can be
// returned while no replica works. namespace is the installation's. It tells report of each failure, and tries again.
func Move(ctx context.Context, cluster *rest.Config, namespace string, report func(error)) {
	kube, err := store.NewCommandKube(cluster)
	if err != nil {
		report(err)
		return
	}
	for m := (&mover.Mover{Kube: kube, Namespace: namespace}); sleep.For(ctx, mover.StepEvery); {
		if _, err := m.Step(ctx); err != nil && ctx.Err() == nil {
			report(err)
		}
	}
}
