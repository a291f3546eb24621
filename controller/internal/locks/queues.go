package locks

import (
	"container/heap"
	"iter"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// queues index tickets by lock, and say whose turn it is.
type queues struct {
	tickets map[store.Key]*ticket
	locks   map[permit.Lock]*lock
	lines   map[lineKey]*line
	// owned holds the shards that have an owner. Nobody would take the turn of another's waiters.
	owned map[int]bool
}

type lock struct {
	// held counts permits, of which one of the holders may have several.
	held    int
	holders map[*ticket]struct{}
	lines   map[*line]struct{}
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

// A turn is what one waiter comes to when the free permits are dealt out in order.
type turn struct {
	place
	line *line
	// first says that it heads its line.
	first bool
	// share is how many of its wishes can be granted, and spare how many more could be.
	share, spare int
	// short is the lock that keeps the rest of its wishes, and of its line, waiting. It is empty if none does.
	short permit.Lock
}

// deal yields the waiters' turns in order, up to the first of each line that has to wait.
// A lock's limit is the one in known, or else the one that its first waiter gives.
//
// A waiter for several locks has one permit of each set aside, or a stream of waiters for
// just one could starve it. That does not hold back a workflow that has some other lock,
// which may be the very one that it waits for. Nor is it done for slots: a full namespace
// must not stall the rest.
func (q *queues) deal(lines []*line, known map[permit.Lock]int) iter.Seq[turn] {
	return func(yield func(turn) bool) {
		var next cursors
		for _, l := range lines {
			q.push(&next, cursor{line: l, first: true})
		}
		free, aside := map[permit.Lock]int{}, map[permit.Lock]int{}
		for len(next) > 0 {
			c := heap.Pop(&next).(cursor)
			t := turn{place: c.line.places[c.at], line: c.line, first: c.first}
			q.stock(free, t.want, known)
			t.take(free, aside)
			if !yield(t) {
				return
			}
			if t.short == "" {
				q.push(&next, cursor{line: c.line, at: c.at + 1})
			}
		}
	}
}

// stock counts the free permits of those of w's locks that have not been counted yet.
func (q *queues) stock(free map[permit.Lock]int, w *want, known map[permit.Lock]int) {
	for i, name := range w.Locks {
		if _, counted := free[name]; !counted {
			limit, ok := known[name]
			if !ok {
				limit = w.Limits[i]
			}
			free[name] = limit - q.locks[name].held
		}
	}
}

func (t *turn) take(free, aside map[permit.Lock]int) {
	var room int
	var scarcest permit.Lock
	for _, name := range t.want.Locks {
		n := free[name]
		if !t.line.holding {
			n -= aside[name]
		}
		if n = max(0, n); scarcest == "" || n < room {
			room, scarcest = n, name
		}
	}
	t.share = min(room, t.want.Count)
	if t.spare = room - t.share; t.share < t.want.Count {
		t.short = scarcest
	}
	for _, name := range t.want.Locks {
		if free[name] -= t.share; t.short != "" && !name.IsSlot() {
			aside[name]++
		}
	}
}

// push adds a cursor, moved on to a waiter that has an owner.
func (q *queues) push(next *cursors, c cursor) {
	for ; c.at < len(c.line.places); c.at++ {
		if q.owned[c.line.places[c.at].shard] {
			heap.Push(next, c)
			return
		}
	}
}

type cursor struct {
	line  *line
	at    int
	first bool
}

// cursors is a heap, with the waiter whose turn is next on top.
type cursors []cursor

func (c cursors) Len() int      { return len(c) }
func (c cursors) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c *cursors) Push(x any)   { *c = append(*c, x.(cursor)) }

func (c cursors) Less(i, j int) bool {
	order := c[i].line.places[c[i].at].compare(c[j].line.places[c[j].at].ticket)
	return order < 0 || order == 0 && c[i].line.set < c[j].line.set
}

func (c *cursors) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
