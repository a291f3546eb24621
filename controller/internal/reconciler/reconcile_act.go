package reconciler

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
)

// The removal of a pod's finalizer may be put off, since no step waits for it.
const (
	// completionDelay keeps it out of the next step's way.
	completionDelay = 200 * time.Millisecond
	// busyCompletionDelay leaves the API server to other workflows' steps during a burst.
	busyCompletionDelay = 30 * time.Second
)

// act applies the pod actions that the committed workflow requires. The fence says what each is. What is here only puts some off.
func (r *reconcile) act(ctx context.Context) error {
	index := r.mem.loaded.index
	overlaps := overlapWaits(index, r.view.Pods, r.now)
	r.requeueForRoom(overlaps)

	since := cmp.Or(r.mem.completionsSince, r.now)
	r.mem.completionsSince = time.Time{}
	due := sync.OnceValue(func() time.Time { return r.completionsDue(since) })
	shutdown := sync.OnceValue(func() engine.StoredShutdown { return engine.ShutdownOf(index.Workflow, r.now) })

	return r.podWriter.apply(ctx, func(p *corev1.Pod) fence.Action {
		if r.view.Gone[p.Name] {
			// Its last state is kept for as long as its node may need it.
			return fence.Action{Done: index.State(p) != fence.Active}
		}
		action := index.Action(p, r.owner.label, r.now).UnlessShutDown(shutdown, p, r.now)
		overlapEnd, overlapping := overlaps[p.Name]
		switch {
		case action.Writes() && fence.StampOf(p).Generation > index.Ours.Generation && r.view.cached.Pods[p.Name].Pod == nil:
			// The pod turned up during this reconcile, and was decided from a later workflow than ours. Read that first.
			return fence.Action{RecheckAt: r.now}
		case overlapping && (action.Change.Ungate || action.Done):
			return fence.Action{RecheckAt: overlapEnd}
		case action.Change.Complete && action.Delete == fence.Keep && p.DeletionTimestamp == nil && r.now.Before(due()):
			r.mem.completionsSince = since
			r.requeue.at(action.RecheckAt)
			return fence.Action{RecheckAt: due()}
		}
		return action
	})
}

// completionsDue returns when to complete the pods that need it. They wait as one batch, since the first of them did.
func (r *reconcile) completionsDue(since time.Time) time.Time {
	latest := since.Add(busyCompletionDelay)
	switch {
	case r.mem.failures > 0:
		// To put off one that has failed would end its back-off, and make its refusal seem over.
		return r.now
	case r.now.Before(latest) && len(r.view.ByName) <= unlimitedPods && !r.cfg.Finishing && r.yield():
		return latest
	case fence.Finished(r.mem.loaded.wf):
		return r.now
	}
	return since.Add(completionDelay)
}

// requeueForRoom asks for another reconcile at once if this one ran out of room for pods, and the next will have some.
// The next has a new batch, and the room of any gated pod that is about to be ungated or deleted. No event would say so.
func (r *reconcile) requeueForRoom(overlaps map[string]time.Time) {
	onGated := func(p *corev1.Pod) fence.Action {
		if !api.Gated(p) || !overlaps[p.Name].IsZero() {
			return fence.Action{}
		}
		return r.mem.loaded.index.Action(p, r.owner.label, r.now)
	}
	if f := r.decided; f != nil && f.Room() == 0 && (f.UsedRoom() || r.view.AnyWrites(onGated)) {
		r.requeue.after(0)
	}
}

// syncPermits makes etcd agree with the committed workflow, if there is one, and with its pods.
func (r *reconcile) syncPermits(ctx context.Context) error {
	return r.permits.sync(ctx, r.mem.loaded, func() error {
		err := r.committer.commit(ctx, r.mem.loaded, beforeVerifyingPermits, nil)
		if err != nil {
			r.mem.loaded = nil
		}
		return err
	})
}
