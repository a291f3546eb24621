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

// completionDelay is how long the removal of a pod's finalizer may be put off, so that it is out of the next step's way.
const completionDelay = 200 * time.Millisecond

// act applies the pod actions that the committed workflow requires. The fence says what each is. What is here only puts some off.
func (r *reconcile) act(ctx context.Context) error {
	index := r.mem.loaded.index
	overlaps := overlapWaits(index, r.view.Pods, r.now)
	r.requeueForRoom(overlaps)

	// Completions wait as one batch, from when the first was needed. To put off one that has failed would end its
	// back-off, and make its refusal seem over.
	due := cmp.Or(r.mem.completionsDue, r.now.Add(completionDelay))
	r.mem.completionsDue = time.Time{}
	putOffCompletions := !fence.Finished(index.Workflow) && r.now.Before(due) && r.mem.failures == 0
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
		case putOffCompletions && action.Change.Complete && action.Delete == fence.Keep && p.DeletionTimestamp == nil:
			r.mem.completionsDue = due
			return fence.Action{RecheckAt: due}
		}
		return action
	})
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
