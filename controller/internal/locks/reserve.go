package locks

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// reservedPrefix starts the holder of a permit that is kept for a workflow, which may or may not be using it.
	// No wish has such a holder, so the workflow cannot take the permit for a grant.
	reservedPrefix = "/reserved/"
	// maxReservedBytes keeps a ticket within what etcd takes, whatever a workflow's status claims.
	maxReservedBytes = 512 << 10
)

func reservations(permits []permit.Permit) []permit.Permit {
	reserved := make([]permit.Permit, len(permits))
	for i, p := range permits {
		reserved[i] = permit.Permit{Holder: reservedPrefix + p.Holder, Lock: p.Lock}
	}
	return reserved
}

// Awaits reports whether the shard cannot count as restored until the workflow's account is settled or reserved.
func (d *Desk) Awaits(key store.Key) bool {
	d.table.mu.Lock()
	defer d.table.mu.Unlock()
	return d.current && d.expected[key] && !d.table.restored[d.shard]
}

// Reserve is for a workflow that cannot be settled, as when the API server refuses its stamp. It keeps all that
// the ticket holds, and adds the permits that are in use and those that an earlier owner may have granted.
// The shard then waits for it no longer, so it holds up only those locks. A later Settle frees what proves unused.
func (a *Account) Reserve(ctx context.Context, inUse, possible []permit.Permit) error {
	old := a.ticket()
	if old == nil {
		return ErrBehind
	}
	added := without(slices.Concat(inUse, reservations(without(possible, union(old.Held, inUse)))), old.Held)
	next := *old
	next.Held = union(old.Held, fitting(added, maxReservedBytes-len(old.value())))
	if turns := restoredTurns(old, &next); len(turns) > 0 {
		if err := a.write(ctx, old, &next, turns, nil); err != nil {
			return err
		}
	}
	a.inherited = true
	a.desk.settled(a.key)
	return nil
}

// fitting returns, in order, the permits for which there is room.
func fitting(permits []permit.Permit, room int) []permit.Permit {
	return slices.DeleteFunc(permits, func(p permit.Permit) bool {
		text, _ := json.Marshal(p) // It holds nothing that could fail.
		if len(text) >= room {
			return true
		}
		room -= len(text) + len(",")
		return false
	})
}

// reserver names a workflow for which a permit of the lock is reserved, or returns "".
func (q *queues) reserver(lock permit.Lock) (name string) {
	for t := range q.locks[lock].holders {
		reserved := slices.ContainsFunc(t.Held, func(p permit.Permit) bool { return p.Lock == lock && strings.HasPrefix(p.Holder, reservedPrefix) })
		if reserved {
			name = max(name, t.key.String())
		}
	}
	return name
}
