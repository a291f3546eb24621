package locks

import (
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A Contender is a workflow that holds permits or asks for them, in a run that has no etcd.
type Contender struct {
	Rank     permit.Rank
	Held     []permit.Permit
	Requests []permit.Request
}

// Judge returns the verdicts on the requests of all[asker], by holder. It shares out the permits as a replica does, but
// with all that is held known at once. An error of limit is permanent.
func Judge(all []Contender, asker int, limit func(permit.Lock) (int, error)) map[string]permit.Verdict {
	x, verdicts := newIndex(), map[string]permit.Verdict{}
	x.hasOwner[0] = true
	var own *ticket
	var groups []*requestGroup
	for i, c := range all {
		t := &ticket{key: store.Key{Namespace: c.Rank.Namespace, Name: c.Rank.Name}, Priority: c.Rank.Priority, Created: c.Rank.Created, Held: c.Held}
		waiting := groupRequests(c.Requests, t)
		for _, g := range waiting {
			for _, lock := range g.locks {
				n, err := limit(lock)
				if g.limits = append(g.limits, n); err != nil {
					g.err, g.errLock = PermanentError(err.Error()), lock
				}
			}
			t.Waiting = append(t.Waiting, waitEntry{Locks: g.locks, Limits: g.limits, Count: len(g.requests)})
		}
		if x.add(t); i == asker {
			own, groups = t, waiting
		}
	}
	allocated := map[string]allocation{}
	for a := range x.allocate(slices.Collect(maps.Values(x.queues)), nil) {
		if a.ticket == own {
			allocated[a.queue.set] = a
		}
	}
	// The groups leave out a request whose permits are held already.
	for _, r := range all[asker].Requests {
		verdicts[r.Holder] = permit.Verdict{Granted: own.holdsAll(r)}
	}
	a := acquisition{groups: groups, unrestoredShard: -1}
	for _, g := range groups {
		g.allocation = allocated[g.key]
		g.granted = g.grantable
	}
	maps.Copy(verdicts, a.reply(nil).Verdicts)
	return verdicts
}
