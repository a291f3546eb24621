package locks

import (
	"context"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A reserved permit counts as held by a workflow that may or may not be using it. Its holder starts with
// reservedPrefix. No request has such a holder, so the workflow cannot mistake a reservation for a grant.
const (
	reservedPrefix = "/reserved/"
	// reservedWhole is the holder that keeps all of a lock's permits.
	reservedWhole = reservedPrefix + permit.AnyNode
	// reservedByName is the holder that keeps all permits of every lock whose name starts with this lock's.
	reservedByName = reservedPrefix + permit.AnyName
)

func isReserved(p permit.Permit) bool { return strings.HasPrefix(p.Holder, reservedPrefix) }

// reservations returns the reserved form of each permit.
func reservations(permits []permit.Permit) (reserved []permit.Permit) {
	for _, p := range permits {
		reserved = append(reserved, permit.Permit{Holder: reservedPrefix + p.Holder, Lock: p.Lock})
	}
	return reserved
}

// A Reservation is all that a workflow may hold, as far as can be told without writing to it.
type Reservation struct {
	// InUse lists the permits that it is known to have, and Possible those that an earlier owner may have granted it.
	InUse, Possible []permit.Permit
	// NamespaceParallelism is its namespace's limit, or 0 if there is none.
	NamespaceParallelism int
}

// Reserve lets a restore go on without an awaited workflow, such as one whose stamp the API server refuses.
// It adds r to all that the ticket holds, and stops awaiting the workflow, which then holds up only those locks.
// It may be called during a reconcile of the workflow. A later Sync releases what proves to be unused.
func (s *ShardLocks) Reserve(ctx context.Context, key store.Key, r Reservation) error {
	c, w := s.cache, s.ForWorkflow(key)
	w.outsideReconcile = true
	old := w.ticket()
	if old == nil {
		return ErrBehind
	}
	possible := without(r.Possible, union(old.Held, r.InUse))
	c.mu.Lock()
	awaited, room := s.awaited[key], c.quotas.room(old)
	possible, bounds := c.withinNamespaceLimit(key.Namespace, possible, r.NamespaceParallelism)
	c.mu.Unlock()
	if !awaited {
		return nil
	}
	added := without(slices.Concat(r.InUse, reservations(possible)), old.Held)
	next := *old
	next.Held = union(old.Held, fitting(added, room))
	if turns := restoredTurns(old, &next); len(turns) > 0 && hasTicketKey(key) {
		maps.Copy(turns, bounds)
		if err := w.write(ctx, old, &next, turns, nil); err != nil {
			return err
		}
	}
	c.mu.Lock()
	if s.awaited[key] {
		delete(s.awaited, key)
		s.reserved[key] = true
	}
	c.mu.Unlock()
	// The workflow has yet to be synced, even if nothing was written.
	s.options.Wake([]store.Key{key})
	return nil
}

// withinNamespaceLimit leaves the installation's parallelism permit out of the possible ones if the namespace is at its own limit.
//
// For example, 1,000 workflows wait in a namespace whose limit is 2. At most 2 can have been admitted, so the other
// 998 must not reserve a permit that all namespaces share. The bounds fail the write if reservations that the
// cache has not seen have filled the namespace meanwhile.
func (c *Cache) withinNamespaceLimit(namespace string, possible []permit.Permit, limit int) ([]permit.Permit, turnBounds) {
	shared, own := permit.Permit{Holder: permit.Admission, Lock: permit.ParallelismLock("")}, permit.ParallelismLock(namespace)
	if limit == 0 || !slices.Contains(possible, shared) {
		return possible, nil
	}
	free := limit
	if l := c.locks[own]; l != nil {
		free -= l.held
	}
	if free <= 0 {
		return without(possible, []permit.Permit{shared}), nil
	}
	return possible, turnBounds{turnKey(own): c.turns[turnKey(own)] + int64(free)}
}

// wholeReservation reports whether all of a lock's permits are reserved, and under which name: its own, or a prefix of that.
func (x *index) wholeReservation(name permit.Lock) (_ permit.Lock, reserved bool) {
	if x.locks[name].reservedWhole > 0 {
		return name, true
	}
	for end := len(name); end > 0 && x.reservedByName > 0; end-- {
		if l := x.locks[name[:end]]; l != nil && l.reservedByName > 0 {
			return name[:end], true
		}
	}
	return name, false
}

// reservedFor names a workflow for which a permit of the lock is reserved, or returns "".
// Of several it picks the last by name, so that the waiter's message does not change from one reconcile to the next.
func (x *index) reservedFor(lock permit.Lock) (name string) {
	lock, _ = x.wholeReservation(lock)
	for t := range x.locks[lock].holders {
		if slices.ContainsFunc(t.Held, func(p permit.Permit) bool { return p.Lock == lock && isReserved(p) }) {
			name = max(name, t.key.String())
		}
	}
	return name
}
