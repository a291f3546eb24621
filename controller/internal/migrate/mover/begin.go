package mover

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/migrate/argowatch"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/split"
)

// Begin creates an installation's split with every namespace where it is now, and points the desired state to it.
func Begin(ctx context.Context, kube *store.Kube, argoNamespace string, settings split.Settings) error {
	client, ref := kube.Core(), install.SplitOf(argoNamespace, settings.InstanceID)
	state, _, err := ref.Read(ctx, client)
	if apierrors.IsNotFound(err) {
		state = &split.State{Settings: settings}
		if state.HoldsLease, err = hasEverything(ctx, cluster{kube, ref, state}); err != nil {
			return err
		}
		state.Sides = split.Sides{split.Others: {Phase: split.Argo}}
		if state.HoldsLease {
			state.Sides, state.Desire = split.Sides{split.Others: {Phase: split.Oarlock}}, split.Others
		}
		if err = ref.Write(ctx, client, *state, ""); apierrors.IsAlreadyExists(err) {
			return nil // Another replica is doing the same.
		}
	}
	if err != nil {
		return err
	}
	if state.Installation != settings.Installation {
		return fmt.Errorf("ConfigMap %s says that this Argo is split with the installation in namespace %s: "+
			"release that one, and delete the ConfigMap", ref, state.Installation)
	}
	_, err = install.ChangeDesiredState(ctx, client, state.Installation, func(desired *install.DesiredState) error {
		desired.Split, desired.Shared = ref, !state.Sides.All(split.Oarlock)
		return nil
	})
	return err
}

// hasEverything reports whether Oarlock was the last to run the workflows.
func hasEverything(ctx context.Context, c cluster) (bool, error) {
	lease, err := c.kube.Core().Leases(c.ref.Namespace()).Get(ctx, install.ArgoLeaseName(c.state.InstanceID), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	rivals, err := c.finder().Near(ctx)
	hold := argowatch.HoldOf(lease, install.LeaseHolderPrefix+c.state.Installation, time.Now())
	return hold.Ours() && rivals.AgainstWhole(hold) == "", err
}
