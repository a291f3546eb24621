package locks

import (
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// queues index tickets by lock, and say whose turn it is.
type queues struct {
	tickets map[store.Key]*ticket
	locks   map[permit.Lock]*lock
	lines   map[lineKey]*line
	// owned holds the shards that have an owner. Nobody would take the turn of another's waiters.
	owned map[int]bool
	// reservedByName is the sum of the locks' own.
	reservedByName int
}

type lock struct {
	// held counts permits, of which one of the holders may have several.
	held    int
	holders map[*ticket]struct{}
	lines   map[*line]struct{}
	// These count the permits of those holders.
	reservedWhole, reservedByName int
}

// A line holds, in order, the tickets that want the same locks. If one has to wait so do
// all behind it, which is why a long queue costs no more to serve than a short one.
type line struct {
	lineKey
	locks  []permit.Lock
	places []place
	// head is whose turn was next when the table last looked.
	head store.Key
}

type lineKey struct {
	set string
	// holding says that its workflows hold some other lock.
	holding bool
}

type place struct {
	*ticket
	want *want
}

func newQueues() queues {
	return queues{tickets: map[store.Key]*ticket{}, locks: map[permit.Lock]*lock{}, lines: map[lineKey]*line{}, owned: map[int]bool{}}
}

func (t *ticket) lineKey(w *want) lineKey {
	return lineKey{permit.SetKey(w.Locks), t.holdsBesides(w.Locks)}
}

func (l *line) find(t *ticket) (int, bool) {
	return slices.BinarySearchFunc(l.places, t, func(p place, t *ticket) int { return p.compare(t) })
}

// swap puts next, which may be nil, in place of a workflow's ticket, and returns the old one.
func (q *queues) swap(key store.Key, next *ticket) *ticket {
	old := q.tickets[key]
	if old != nil {
		q.remove(old)
	}
	if next != nil {
		q.add(next)
	}
	return old
}

func (q *queues) add(t *ticket) {
	q.tickets[t.key] = t
	for _, p := range t.Held {
		l := q.lock(p.Lock)
		l.held++
		l.holders[t] = struct{}{}
		q.countReservation(p, 1)
	}
	for i := range t.Waiting {
		w := &t.Waiting[i]
		key := t.lineKey(w)
		l := q.lines[key]
		if l == nil {
			l = &line{lineKey: key, locks: w.Locks}
			q.lines[key] = l
			for _, name := range w.Locks {
				q.lock(name).lines[l] = struct{}{}
			}
		}
		at, _ := l.find(t)
		l.places = slices.Insert(l.places, at, place{t, w})
	}
}

func (q *queues) remove(t *ticket) {
	delete(q.tickets, t.key)
	for _, p := range t.Held {
		q.countReservation(p, -1)
		q.locks[p.Lock].held--
		delete(q.locks[p.Lock].holders, t)
		q.dropIfUnused(p.Lock)
	}
	for i := range t.Waiting {
		l := q.lines[t.lineKey(&t.Waiting[i])]
		at, _ := l.find(t)
		if l.places = slices.Delete(l.places, at, at+1); len(l.places) > 0 {
			continue
		}
		delete(q.lines, l.lineKey)
		for _, name := range l.locks {
			delete(q.lock(name).lines, l)
			q.dropIfUnused(name)
		}
	}
}

func (q *queues) lock(name permit.Lock) *lock {
	if q.locks[name] == nil {
		q.locks[name] = &lock{holders: map[*ticket]struct{}{}, lines: map[*line]struct{}{}}
	}
	return q.locks[name]
}

func (q *queues) dropIfUnused(name permit.Lock) {
	if l := q.locks[name]; l.held == 0 && len(l.lines) == 0 {
		delete(q.locks, name)
	}
}

// rivals returns the lines that compete for a lock, directly or through other locks. It
// passes over the locks in seen, and adds those that it comes by.
func (q *queues) rivals(seen map[permit.Lock]bool, from ...permit.Lock) []*line {
	found := map[*line]struct{}{}
	for from = slices.Clone(from); len(from) > 0; from = from[1:] {
		if name := from[0]; !seen[name] && q.locks[name] != nil {
			seen[name] = true
			for l := range q.locks[name].lines {
				found[l] = struct{}{}
				from = append(from, l.locks...)
			}
		}
	}
	return slices.Collect(maps.Keys(found))
}

func (q *queues) holderNames(lock permit.Lock) []string {
	var names []string
	for t := range q.locks[lock].holders {
		for _, p := range t.Held {
			if p.Lock == lock {
				names = append(names, permit.HolderName(t.key.Namespace, t.key.Name, p.Holder))
			}
		}
	}
	slices.Sort(names)
	return names
}
