package locks

import (
	"container/heap"
	"iter"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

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
			if _, reserved := q.wholeReservation(name); reserved {
				limit = 0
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
		if free[name] -= t.share; t.short != "" && !name.IsParallelism() {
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

func (c cursors) Len() int { return len(c) }

func (c cursors) Swap(i, j int) { c[i], c[j] = c[j], c[i] }

func (c *cursors) Push(x any) { *c = append(*c, x.(cursor)) }

func (c cursors) Less(i, j int) bool {
	order := c[i].line.places[c[i].at].compare(c[j].line.places[c[j].at].ticket)
	return order < 0 || order == 0 && c[i].line.set < c[j].line.set
}

func (c *cursors) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
