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

// Move does the replicas' part in moving namespaces, with the caller's permissions, until ctx ends or a request fails.
// So namespaces can be returned while no replica works. namespace is the installation's.
func Move(ctx context.Context, cluster *rest.Config, namespace string) error {
	kube, err := store.NewCommandKube(cluster)
	m := &mover.Mover{Kube: kube, Namespace: namespace}
	for err == nil && sleep.For(ctx, mover.StepEvery) {
		_, err = m.Step(ctx)
	}
	return err
}
