package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/migrate/handback"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/internal/split"
)

const (
	// startTimeout is how long a return may take to begin. After that the hand-back goes on without it, and with a pause.
	startTimeout = 30 * time.Second
	// quietFor is how long Oarlock must have had no pod running. It is longer than the gap between two steps.
	quietFor = 2 * time.Second
)

// Release hands an installation back. If that is split with Argo, it first returns every namespace, so that nothing pauses.
// It then hands back only the workflows that Oarlock still has: those that are idle, or all once the grace period is over.
func Release(ctx context.Context, config *rest.Config, o handback.Options) (handback.Result, error) {
	kube, err := store.NewCommandKube(config)
	if err != nil {
		return handback.Result{}, err
	}
	desired, err := install.ReadDesiredState(ctx, kube.Core(), o.Namespace)
	if apierrors.IsNotFound(err) {
		var last install.Scope
		last, err = install.LastScope(ctx, kube.Core(), o.Namespace)
		if last.Shards == 0 && o.Remit != nil {
			last = *o.Remit
		}
		desired = install.DesiredState{Split: last.Split, Release: install.Stopped}
	}
	if err != nil {
		return handback.Result{}, err
	}
	var state *split.State
	if desired.Split != "" {
		if state, _, err = desired.Split.Read(ctx, kube.Core()); err != nil && !apierrors.IsNotFound(err) {
			return handback.Result{}, err
		}
	}
	if state == nil {
		return handback.Run(ctx, kube, o, handback.Split{})
	}

	if desired.Release == install.Working || desired.Release == install.Returning {
		start := time.Now()
		if state, err = returnAll(ctx, kube, o); err != nil {
			return handback.Result{}, err
		}
		if o.Patience != nil {
			o.Patience = new(max(0, *o.Patience-time.Since(start)))
		}
	}
	return handback.Run(ctx, kube, o, handback.Split{
		Sides: state.ForOarlock(),
		Then: func(ctx context.Context) error {
			state, version, err := desired.Split.Read(ctx, kube.Core())
			if err != nil {
				return err
			}
			return desired.Split.Write(ctx, kube.Core(), state.Released(), version)
		},
	})
}

// returnAll returns every namespace, and waits for as long as Oarlock has a pod running there.
func returnAll(ctx context.Context, kube *store.Kube, o handback.Options) (*split.State, error) {
	desired, err := install.ChangeDesiredState(ctx, kube.Core(), o.Namespace, func(desired *install.DesiredState) error {
		if desired.Release == install.Working {
			desired.Release = install.Returning
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	o.Report("Returning every namespace. New workflows go to Argo, and Oarlock finishes those that it has begun.")
	mover, start, busyAt, shown := &Mover{Kube: kube, Namespace: o.Namespace}, time.Now(), time.Now(), 0
	for {
		state, err := mover.Step(ctx)
		if err != nil || state == nil {
			return nil, cmp.Or(err, errors.New("the split with Argo has been removed: release again"))
		}
		if !state.Sides.All(split.Argo) && len(state.Sides.In(split.Returning)) == 0 {
			busyAt = time.Now()
		} else if busy, err := (cluster{kube, desired.Split, state}).installation(nil).Running(ctx); err != nil {
			return nil, err
		} else if busy {
			busyAt = time.Now()
		}
		stuck := len(state.Sides.In(split.Oarlock)) > 0 && time.Since(start) > startTimeout
		if stuck && len(state.Waits) > 0 {
			o.Report("Going on with a pause, since " + state.Waits[0].Cause)
		}
		graceOver := o.Patience != nil && time.Since(start) > *o.Patience
		if stuck || graceOver || state.Sides.All(split.Argo) || time.Since(busyAt) > quietFor {
			return state, nil
		}
		if state.Begun != shown && state.Begun > 0 {
			shown = state.Begun
			o.Report(fmt.Sprintf("Workflows that Oarlock is finishing: %d.", shown))
		}
		if !sleep.For(ctx, StepEvery) {
			return nil, context.Cause(ctx)
		}
	}
}
