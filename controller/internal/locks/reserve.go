package locks

import (
	"context"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// reservedPrefix starts the holder of a permit that is kept for a workflow, which may or may not be using it.
// No wish has such a holder, so the workflow cannot take the permit for a grant.
const reservedPrefix = "/reserved/"

// The holders of the reservations that keep a whole lock, and every lock whose name starts alike.
const (
	reservedWhole  = reservedPrefix + permit.AnyNode
	reservedByName = reservedPrefix + permit.AnyName
)

func isReserved(p permit.Permit) bool { return strings.HasPrefix(p.Holder, reservedPrefix) }

func reservations(permits []permit.Permit) []permit.Permit {
	reserved := make([]permit.Permit, len(permits))
	for i, p := range permits {
		reserved[i] = permit.Permit{Holder: reservedPrefix + p.Holder, Lock: p.Lock}
	}
	return reserved
}

// Awaited returns the workflows that must be settled or reserved before the shard counts as restored. It is empty until they are all known.
func (d *ShardLocks) Awaited() []store.Key {
	d.table.mu.Lock()
	defer d.table.mu.Unlock()
	if !d.isRestoring() {
		return nil
	}
	return slices.SortedFunc(maps.Keys(d.expected), store.Key.Compare)
}

// Awaits reports whether a workflow is one of those, even before the rest are known.
func (d *ShardLocks) Awaits(key store.Key) bool {
	d.table.mu.Lock()
	defer d.table.mu.Unlock()
	return d.current && d.expected[key] && !d.table.isRestored(d.shard)
}

// A Reservation is all that a workflow may hold, as far as can be told without writing to it.
type Reservation struct {
	// InUse lists the permits that it is known to have, and Possible those that an earlier owner may have granted.
	InUse, Possible []permit.Permit
	// NamespaceParallelism is its namespace's limit, or 0 if there is none.
	NamespaceParallelism int
}

// Reserve is for an awaited workflow that is not being settled, as when the API server refuses its stamp. It keeps all that
// the ticket holds, and adds the reservation. The shard then waits for the workflow no longer, so it holds up only those locks.
// It may be called during a pass over the workflow. A later Settle frees what proves unused.
func (d *ShardLocks) Reserve(ctx context.Context, key store.Key, r Reservation) error {
	a := &WorkflowLocks{desk: d, key: key, outsidePass: true}
	old := a.ticket()
	if old == nil {
		return ErrBehind
	}
	d.table.mu.Lock()
	awaited, room := d.expected[key], d.table.quotas.room(old)
	possible, bounds := d.table.withinNamespaceLimit(key.Namespace, without(r.Possible, union(old.Held, r.InUse)), r.NamespaceParallelism)
	d.table.mu.Unlock()
	if !awaited {
		return nil
	}
	next := *old
	next.Held = union(old.Held, fitting(without(slices.Concat(r.InUse, reservations(possible)), old.Held), room))
	if turns := restoredTurns(old, &next); len(turns) > 0 && hasTicketKey(key) {
		maps.Copy(turns, bounds)
		if err := a.write(ctx, old, &next, turns, nil); err != nil {
			return err
		}
	}
	d.noteReserved(key)
	return nil
}

// withinNamespaceLimit leaves the controller's slot out of the possible permits once a namespace has as many as it could
// have been granted. Its whole queue would otherwise take one each. The bounds keep the count from being overtaken.
func (t *Cache) withinNamespaceLimit(namespace string, possible []permit.Permit, limit int) (_ []permit.Permit, bounds map[string]int64) {
	shared, own := permit.Permit{Holder: permit.Admission, Lock: permit.ParallelismLock("")}, permit.ParallelismLock(namespace)
	if limit == 0 || !slices.Contains(possible, shared) {
		return possible, nil
	}
	spare := limit
	if l := t.locks[own]; l != nil {
		spare -= l.held
	}
	if spare <= 0 {
		return without(possible, []permit.Permit{shared}), nil
	}
	return possible, map[string]int64{turnKey(own): t.turns[turnKey(own)] + int64(spare)}
}

// noteReserved wakes the workflow too, which has yet to settle even if nothing was written.
func (d *ShardLocks) noteReserved(key store.Key) {
	d.table.mu.Lock()
	if d.expected[key] {
		delete(d.expected, key)
		d.reserved[key] = true
	}
	d.table.mu.Unlock()
	d.rouse([]store.Key{key})
}

// countReservation keeps the counts of the reservations that stand for more than one permit.
func (q *queues) countReservation(p permit.Permit, by int) {
	switch p.Holder {
	case reservedWhole:
		q.locks[p.Lock].reservedWhole += by
	case reservedByName:
		q.locks[p.Lock].reservedByName += by
		q.reservedByName += by
	}
}

// wholeReservation returns the name under which all of a lock's permits are reserved, if they are.
func (q *queues) wholeReservation(name permit.Lock) (_ permit.Lock, reserved bool) {
	if q.locks[name].reservedWhole > 0 {
		return name, true
	}
	for end := len(name); end > 0 && q.reservedByName > 0; end-- {
		if l := q.locks[name[:end]]; l != nil && l.reservedByName > 0 {
			return name[:end], true
		}
	}
	return name, false
}

// reserver names a workflow for which a permit of the lock is reserved, or returns "".
func (q *queues) reserver(lock permit.Lock) (name string) {
	lock, _ = q.wholeReservation(lock)
	for t := range q.locks[lock].holders {
		if t.reserves(lock) {
			name = max(name, t.key.String())
		}
	}
	return name
}

func (t *ticket) reserves(lock permit.Lock) bool {
	return slices.ContainsFunc(t.Held, func(p permit.Permit) bool { return p.Lock == lock && isReserved(p) })
}
