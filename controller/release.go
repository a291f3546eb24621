package controller

import (
	"context"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/migrate/handback"
	"oarlock.dev/oarlock/controller/internal/migrate/mover"
)

// ErrNoInstallation says that nothing tells which workflows to hand back.
var ErrNoInstallation = handback.ErrNoInstallation

// ReleaseOptions say what to hand back, and how long to wait.
type ReleaseOptions = handback.Options

// Released counts what has been handed back.
type Released = handback.Result

// Release takes an installation out of service, and leaves its workflows so that Argo's controller can carry on with them.
// It may be run again after any failure. A workflow that cannot be written keeps no other from Argo: Release goes on to
// its end, and then returns the causes.
//
// The replicas start no more pods, and see those that run to their end. They then stop, which deposes every owner, and
// only then is anything handed back. Argo's Lease is given up last. An installation that is split with Argo first returns its
// namespaces, so that no workflow pauses.
func Release(ctx context.Context, cluster *rest.Config, o ReleaseOptions) (Released, error) {
	return mover.Release(ctx, cluster, o)
}
