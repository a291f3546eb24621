package locks

import (
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// index holds all tickets, and arranges them by the locks that they hold and the queues that they wait in.
type index struct {
	tickets map[store.Key]*ticket
	// locks has an entry for each lock that is held or waited for.
	locks  map[permit.Lock]*lockState
	queues map[queueKey]*queue
	// hasOwner says which shards have an owner.
	hasOwner map[int]bool
	// reservedByName is the sum of that field over all locks. It is nearly always 0, which saves a search.
	reservedByName int
}

// lockState is who holds one lock, and in which queues workflows wait for it.
type lockState struct {
	// held counts permits. One holder may have several.
	held    int
	holders map[*ticket]bool
	queues  map[*queue]bool
	// These count the held permits that have the holders of the same names. See reserve.go.
	reservedWhole, reservedByName int
}

// A queue holds, in order, the workflows that wait for exactly the same locks. If one has to wait, so do
// all behind it. That is why a long queue costs no more to serve than a short one.
type queue struct {
	queueKey
	locks   []permit.Lock
	waiters []waiter
	// head is the workflow that was last woken for heading the queue.
	head store.Key
}

type queueKey struct {
	// set is the permit.SetKey of the locks.
	set string
	// holdsOthers says that the workflows hold some other lock. They queue apart, because they may pass a blocked waiter.
	holdsOthers bool
}

// A waiter is one workflow's place in one queue.
type waiter struct {
	*ticket
	entry *waitEntry
}

func newIndex() index {
	return index{
		tickets: map[store.Key]*ticket{}, locks: map[permit.Lock]*lockState{}, queues: map[queueKey]*queue{}, hasOwner: map[int]bool{},
	}
}

func (t *ticket) queueKey(e *waitEntry) queueKey {
	return queueKey{permit.SetKey(e.Locks), t.holdsBesides(e.Locks)}
}

// position returns where a ticket is in the queue, or where it belongs.
func (q *queue) position(t *ticket) int {
	i, _ := slices.BinarySearchFunc(q.waiters, t, waiter.compare)
	return i
}

// replace puts next in place of a workflow's ticket, and returns the old one. Either may be nil.
func (x *index) replace(key store.Key, next *ticket) *ticket {
	old := x.tickets[key]
	if old != nil {
		x.remove(old)
	}
	if next != nil {
		x.add(next)
	}
	return old
}

func (x *index) add(t *ticket) {
	x.tickets[t.key] = t
	for _, p := range t.Held {
		x.lock(p.Lock).holders[t] = true
		x.countHeld(p, 1)
	}
	for i := range t.Waiting {
		entry := &t.Waiting[i]
		key := t.queueKey(entry)
		q := x.queues[key]
		if q == nil {
			q = &queue{queueKey: key, locks: entry.Locks}
			x.queues[key] = q
			for _, name := range entry.Locks {
				x.lock(name).queues[q] = true
			}
		}
		q.waiters = slices.Insert(q.waiters, q.position(t), waiter{t, entry})
	}
}

func (x *index) remove(t *ticket) {
	delete(x.tickets, t.key)
	for _, p := range t.Held {
		x.countHeld(p, -1)
		delete(x.locks[p.Lock].holders, t)
		x.dropIfUnused(p.Lock)
	}
	for i := range t.Waiting {
		q := x.queues[t.queueKey(&t.Waiting[i])]
		at := q.position(t)
		q.waiters = slices.Delete(q.waiters, at, at+1)
		if len(q.waiters) > 0 {
			continue
		}
		delete(x.queues, q.queueKey)
		for _, name := range q.locks {
			delete(x.lock(name).queues, q)
			x.dropIfUnused(name)
		}
	}
}

// countHeld adds 1 or -1 to each count that includes the permit.
func (x *index) countHeld(p permit.Permit, by int) {
	l := x.locks[p.Lock]
	l.held += by
	switch p.Holder {
	case reservedWhole:
		l.reservedWhole += by
	case reservedByName:
		l.reservedByName += by
		x.reservedByName += by
	}
}

// lock returns a lock's state, which it adds if there is none.
func (x *index) lock(name permit.Lock) *lockState {
	if x.locks[name] == nil {
		x.locks[name] = &lockState{holders: map[*ticket]bool{}, queues: map[*queue]bool{}}
	}
	return x.locks[name]
}

func (x *index) dropIfUnused(name permit.Lock) {
	if l := x.locks[name]; l.held == 0 && len(l.queues) == 0 {
		delete(x.locks, name)
	}
}

// competing returns the queues that compete for some locks, directly or through other locks: the queue for A and B
// brings in the queue for B and C. It skips the locks that are in seen, and adds to seen those that it visits.
func (x *index) competing(seen map[permit.Lock]bool, locks ...permit.Lock) []*queue {
	found := map[*queue]bool{}
	for todo := slices.Clone(locks); len(todo) > 0; todo = todo[1:] {
		if name := todo[0]; !seen[name] && x.locks[name] != nil {
			seen[name] = true
			for q := range x.locks[name].queues {
				found[q] = true
				todo = append(todo, q.locks...)
			}
		}
	}
	return slices.Collect(maps.Keys(found))
}

// holderNames returns, sorted, the name of the holder of each of a lock's permits.
func (x *index) holderNames(lock permit.Lock) (names []string) {
	for t := range x.locks[lock].holders {
		for _, p := range t.Held {
			if p.Lock == lock {
				names = append(names, permit.HolderName(t.key.Namespace, t.key.Name, p.Holder))
			}
		}
	}
	slices.Sort(names)
	return names
}
