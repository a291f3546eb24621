package locks

import (
	"context"
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// Usage is what Kubernetes says of a workflow's permits, once a reconcile has committed.
type Usage struct {
	// InUse lists the permits in the workflow's record, and those on its pods that may be running.
	// A tenant can write both, so one that the ticket lacks is added only if it is credible.
	InUse []permit.Permit
	// Gated lists the permits on its pods that are still gated, and may never be ungated.
	Gated []permit.Permit
	// Unsure says that a commit which records a grant may yet land.
	Unsure bool
	// Requests are what the workflow still waits for.
	Requests []permit.Request
}

// needed returns the permits that the ticket must have. A gated pod keeps what the ticket holds or reserves for it, and adds nothing.
func (u Usage) needed(t *ticket) []permit.Permit {
	if u.Unsure {
		return union(u.InUse, t.Held)
	}
	notForGated := without(t.Held, union(u.Gated, reservations(u.Gated)))
	return union(u.InUse, without(t.Held, notForGated))
}

// NeedsVerifying reports whether u cannot be trusted yet, because an earlier owner may have committed more, or may still.
// The caller must then stamp the workflow, which voids that owner's late commits, list the workflow's pods from the
// API server, and call MarkVerified.
func (w *WorkflowLocks) NeedsVerifying(u Usage) bool {
	t := w.ticket()
	if t == nil || !w.inherited {
		return false
	}
	w.cache.mu.Lock()
	defer w.cache.mu.Unlock()
	return w.shard.unconfirmed(w.key) || len(without(t.Held, u.needed(t))) > 0
}

// MarkVerified notes that the caller knows all that earlier owners did with the workflow, and that they can do no more.
func (w *WorkflowLocks) MarkVerified() { w.inherited = false }

// Sync makes the ticket agree with u. It releases the permits that are out of use, restores those that
// etcd has lost, and takes the workflow out of the queues in which it has stopped waiting.
func (w *WorkflowLocks) Sync(ctx context.Context, u Usage) error {
	old := w.ticket()
	switch {
	case old == nil:
		return nil
	case w.NeedsVerifying(u):
		return ErrBehind
	}
	needed := u.needed(old)
	missing := without(needed, old.Held)
	next := *old
	next.Held = union(without(needed, missing), w.credible(old, missing))
	next.Waiting = nil
	oldLimits, room := old.limits(), maxWithinBytes
	for _, g := range groupRequests(u.Requests, &next) {
		// Only Acquire joins a queue, with one exception: a grant that was never used goes back to its place.
		limits := oldLimits[g.key]
		if limits == nil && old.holdsAll(g.requests[0]) {
			limits = make([]int, len(g.locks))
		}
		if limits != nil {
			next.addWait(g.requests, limits, &room)
		}
	}
	// The second case deletes a key in which nothing could be parsed.
	if next.value() != old.value() || next.empty() && old.revision != 0 {
		if err := w.write(ctx, old, &next, restoredTurns(old, &next), nil); err != nil {
			return err
		}
	}
	// A gated pod whose permit is not on the ticket is about to be deleted. Until then a late request
	// could ungate it, so the shard goes on awaiting the workflow.
	if len(without(u.Gated, next.Held)) == 0 {
		w.shard.confirm(w.key)
	}
	return nil
}

// credible returns those of the missing permits that may be added to the ticket without a grant.
//
// Another namespace's lock can only be had by a grant. So etcd can lack such a permit only during a restore, or where
// the ticket has a reservation in its place. Any other permit may also come from Argo's controller or from a new
// parallelism limit, and is believed.
func (w *WorkflowLocks) credible(t *ticket, missing []permit.Permit) []permit.Permit {
	if len(missing) == 0 || !hasTicketKey(w.key) {
		return nil
	}
	w.cache.mu.Lock()
	restoring, room := w.shard.unconfirmed(w.key), w.cache.quotas.room(t)
	w.cache.mu.Unlock()
	reserved := map[permit.Lock]bool{}
	for _, p := range t.Held {
		reserved[p.Lock] = reserved[p.Lock] || isReserved(p)
	}
	believed := slices.DeleteFunc(slices.Clone(missing), func(p permit.Permit) bool {
		namespace, _, _ := p.Lock.Parts()
		return !restoring && namespace != w.key.Namespace && !p.Lock.IsParallelism() && !reserved[p.Lock]
	})
	return fitting(believed, room)
}
