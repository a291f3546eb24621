package locks

import (
	"context"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/lease"
)

// An Account is one workflow's dealings with a desk. It is used by one pass at a time.
type WorkflowLocks struct {
	desk *ShardLocks
	key  store.Key
	// last is the ticket as it was written at lastAt, which the table may not have reached.
	last   *ticket
	lastAt int64
	// inherited says that an earlier owner may have acted on a grant without this one's
	// knowledge. It is worked out when opened is set.
	opened, inherited bool
	// outsidePass says that the workflow's passes know nothing of these writes, so each wakes it when the table has it.
	outsidePass bool
}

// WorkflowLocks returns a workflow's account, which is to be kept for as long as the workflow is.
func (d *ShardLocks) ForWorkflow(key store.Key) *WorkflowLocks {
	return &WorkflowLocks{desk: d, key: key}
}

// ticket returns the workflow's ticket, or nil if the table is too far behind to tell. The
// workflow is then woken when it has caught up.
func (a *WorkflowLocks) ticket() *ticket {
	d, table := a.desk, a.desk.table
	table.mu.Lock()
	defer table.mu.Unlock()
	if !d.current {
		d.expected[a.key] = true
		return nil
	}
	if a.last != nil && table.revision < a.lastAt {
		return a.last
	}
	a.last = nil
	t := table.tickets[a.key]
	if t == nil {
		t = table.blank(a.key)
	}
	if !a.opened {
		a.opened, a.inherited = true, d.unconfirmed(a.key) || t.holdsBesides(nil) || slices.ContainsFunc(t.Held, isReserved)
	}
	return t
}

// writeTicket replaces the ticket, unless it has changed or a turn key has reached its bound. It
// moves on the turn keys that are given; one with a bound of 0 has none.
func (a *WorkflowLocks) writeTicket(ctx context.Context, old, next *ticket, turns map[string]int64) error {
	d, key, value := a.desk, ticketKey(a.key), next.value()
	txn := lease.Txn{If: []lease.Condition{{Key: key, Revision: old.revision}}, Then: []lease.Write{{Key: key, Value: value}}}
	for _, turn := range slices.Sorted(maps.Keys(turns)) {
		txn.Then = append(txn.Then, lease.Write{Key: turn, Value: "taken"})
		if bound := turns[turn]; bound > 0 {
			txn.If = append(txn.If, lease.Condition{Key: turn, VersionBelow: bound})
		}
	}
	if !a.outsidePass {
		d.table.mu.Lock()
		d.written[a.key] = append(d.written[a.key], value)
		d.table.mu.Unlock()
	}

	outcome, err := d.commit(ctx, txn)
	if err != nil {
		d.table.mu.Lock()
		delete(d.written, a.key)
		d.table.mu.Unlock()
		return err
	}
	written := *next
	written.revision, written.size = outcome.Revision, storedSize(a.key, value)
	if value == "" {
		written.revision, written.size = 0, 0
	}
	a.last, a.lastAt = &written, outcome.Revision
	return nil
}

// A Standing is what Kubernetes says of a workflow's permits, once a pass has committed.
type Usage struct {
	// InUse lists the permits of its record and of its pods that may be running. A tenant can write
	// both, so those that etcd lacks are added only as far as they are credible.
	InUse []permit.Permit
	// Gated lists those of its pods that have yet to pass their gate, and may never.
	Gated []permit.Permit
	// Unsure says that a commit which takes up a grant may yet land.
	Unsure bool
	// Requests are what it still waits for.
	Requests []permit.Request
}

// kept returns what a ticket must hold for s.
func (s Usage) kept(t *ticket) []permit.Permit {
	if s.Unsure {
		return union(s.InUse, t.Held)
	}
	return union(s.InUse, without(t.Held, without(t.Held, union(s.Gated, reservations(s.Gated)))))
}

// credible returns those of some permits that may be added to a ticket with no grant.
//
// Another namespace's lock is had only by a grant, so etcd can lack such a permit only while it is being restored.
// The rest may also come from Argo's controller or from a new limit, and cost only the workflow's own namespace.
func (a *WorkflowLocks) credible(t *ticket, permits []permit.Permit) []permit.Permit {
	if len(permits) == 0 || !hasTicketKey(a.key) {
		return nil
	}
	a.desk.table.mu.Lock()
	restoring, room := a.desk.unconfirmed(a.key), a.desk.table.quotas.room(t)
	a.desk.table.mu.Unlock()
	reserved := map[permit.Lock]bool{}
	for _, p := range t.Held {
		reserved[p.Lock] = reserved[p.Lock] || isReserved(p)
	}
	return fitting(slices.DeleteFunc(permits, func(p permit.Permit) bool {
		namespace, _, _ := p.Lock.Parts()
		return !restoring && namespace != a.key.Namespace && !p.Lock.IsParallelism() && !reserved[p.Lock]
	}), room)
}

// checkQuota lets a workflow's permits be restored, whatever its namespace has written.
func (a *WorkflowLocks) checkQuota(old, next *ticket) error {
	a.desk.table.mu.Lock()
	defer a.desk.table.mu.Unlock()
	if a.desk.expected[a.key] && len(next.Held) > len(old.Held) {
		return nil
	}
	return a.desk.table.quotas.check(old, next)
}

// NeedsAudit reports whether s is not enough to go by, since an earlier owner may have
// committed more, or may yet. The caller must then stamp the workflow, list its pods from
// the API server, and say Audited.
func (a *WorkflowLocks) NeedsAudit(s Usage) bool {
	t := a.ticket()
	if t == nil || !a.inherited {
		return false
	}
	a.desk.table.mu.Lock()
	defer a.desk.table.mu.Unlock()
	return a.desk.unconfirmed(a.key) || len(without(t.Held, s.kept(t))) > 0
}

// Audited notes that no earlier owner can have done, or do, anything unknown with the workflow.
func (a *WorkflowLocks) Audited() { a.inherited = false }

// Sync makes the ticket agree with s: it releases what is no longer held, restores what
// etcd has lost, and leaves the queues that are no longer waited in.
func (a *WorkflowLocks) Sync(ctx context.Context, s Usage) error {
	old := a.ticket()
	switch {
	case old == nil:
		return nil
	case a.NeedsAudit(s):
		return ErrBehind
	}
	next := *old
	kept := s.kept(old)
	ungranted := without(kept, old.Held)
	next.Held, next.Waiting = union(without(kept, ungranted), a.credible(old, slices.Clone(ungranted))), nil
	limits := old.limits()
	for _, g := range group(s.Requests, &next) {
		// Only Acquire joins a queue. A grant that was not taken up goes back to its place in it.
		known := limits[g.key]
		if known == nil && old.holdsAll(g.wishes[0]) {
			known = make([]int, len(g.locks))
		}
		if known != nil {
			next.Waiting = append(next.Waiting, want{Locks: g.locks, Limits: known, Count: len(g.wishes)})
		}
	}
	if next.value() != old.value() || next.empty() && old.revision != 0 {
		if err := a.write(ctx, old, &next, restoredTurns(old, &next), nil); err != nil {
			return err
		}
	}
	// A gated pod that holds nothing is about to be deleted. Until then, a late request could start it.
	if len(without(s.Gated, next.Held)) == 0 {
		a.desk.settled(a.key)
	}
	return nil
}

// restoredTurns returns the turn keys to move on, with no bound, for the permits that next holds without a grant.
func restoredTurns(old, next *ticket) map[string]int64 {
	turns := map[string]int64{}
	for _, restored := range without(next.Held, old.Held) {
		turns[turnKey(restored.Lock)] = 0
	}
	return turns
}
