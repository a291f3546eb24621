package reconciler

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/refusal"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/store"
)

// unwritable takes the pod actions that need no commit, after a reconcile has failed to make one. So a terminate stops the
// pods even while a webhook refuses every write of the workflow. These actions start nothing, and any owner would come
// to the same ones from the same stored workflow, so they need no stamp either.
type unwritable struct {
	api      store.Reader
	shard    string
	codec    codec
	view     *view
	writer   *podWriter
	requeue  *requeue
	refusals *refusal.Log
	// shutdownSince is memory.shutdownSince.
	shutdownSince *time.Time
}

// act returns the cause for which the reconcile failed, with any errors of its own.
func (u *unwritable) act(ctx context.Context, snapshot *store.Object, cause error) error {
	if failure, ok := errors.AsType[databaseError](cause); ok && ctx.Err() == nil {
		u.refusals.AddAny(refusal.Write{Kind: statustext.CannotWriteWorkflow, Version: snapshot.ResourceVersion}, failure)
	}
	lostRace := apierrors.IsConflict(cause) && !store.Obstructed(cause)
	if len(u.view.ByName) == 0 || ctx.Err() != nil || errors.Is(cause, ErrFenced) || lostRace {
		return cause
	}
	stopErr := u.stopPods(ctx, snapshot)
	return errors.Join(cause, stopErr, u.leaveNamespace(ctx))
}

// stopPods stops the pods that the workflow's shutdown covers. They keep their finalizers, so their results wait for a commit.
func (u *unwritable) stopPods(ctx context.Context, snapshot *store.Object) error {
	// A commit that timed out has taken seconds, in which pods may have ended.
	u.view.refreshPods()
	action := u.shutdownAction(snapshot)
	if u.view.AnyWrites(action) {
		// A commit that got no answer does not show that the snapshot is current, so the shutdown may have been withdrawn.
		live, err := u.api.Get(ctx, store.Workflows, snapshot.Namespace, snapshot.Name)
		if err != nil {
			return fmt.Errorf("reading the workflow: %w", err)
		}
		if live.UID != snapshot.UID {
			return nil
		}
		action = u.shutdownAction(live)
	}
	return u.writer.apply(ctx, action)
}

// shutdownAction reads the shutdown of one version of the workflow, and returns what that means for each pod.
func (u *unwritable) shutdownAction(wf *store.Object) func(*corev1.Pod) fence.Action {
	now := u.view.now
	shutdown := engine.ShutdownOf(u.codec.decodeInline(wf).Workflow, now)
	u.requeue.at(shutdown.Deadline)
	if !shutdown.Steps {
		*u.shutdownSince = time.Time{}
	} else if u.shutdownSince.IsZero() {
		*u.shutdownSince = now
	}
	return func(p *corev1.Pod) fence.Action {
		if u.view.Gone[p.Name] || !shutdown.Covers(p) || fence.StampOf(p).Generation > wf.Generation {
			return fence.Action{}
		}
		return fence.StopKeepingFinalizer(p, *u.shutdownSince, u.shard, now)
	}
}

// leaveNamespace removes the finalizers of deleted pods that have ended, if the namespace is being deleted and the workflow's
// write was refused. Their results would go with the namespace anyway, and their finalizers would keep it for ever.
func (u *unwritable) leaveNamespace(ctx context.Context) error {
	action := func(p *corev1.Pod) fence.Action {
		if u.view.Gone[p.Name] || p.DeletionTimestamp == nil || pod.Live(p) && !fence.NeverStarts(p) && fence.PresumedEnd(p).IsZero() {
			return fence.Action{}
		}
		return fence.LetGo(p, fence.Keep).UnlessUsingPermits(p, u.shard, u.view.now)
	}
	if !u.refusals.Met(statustext.CannotWriteWorkflow) || !u.view.AnyWrites(action) {
		return nil
	}
	if terminating, err := u.api.NamespaceTerminating(ctx, u.view.key.Namespace); !terminating {
		return err
	}
	return u.writer.apply(ctx, action)
}
