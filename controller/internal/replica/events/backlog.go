package events

import (
	"sync"

	"oarlock.dev/oarlock/internal/sleep"
)

// A rank says how much an Event matters when not all can be sent.
type rank int

const (
	// progress is for an Event that a later one makes out of date: that a node runs, or that a group of steps has succeeded.
	progress rank = iota
	// success is for a node that has succeeded, and failure for one that has not.
	success
	failure
	// urgent is for an Event that is not about a node. It overtakes those that are.
	urgent
	ranks
)

// lanesPerNamespace is how many Events of one namespace may be in flight. With one, a burst of short workflows would
// leave even the urgent ones behind.
const lanesPerNamespace = 4

// A place says where an item waits. Items of one lane are taken one at a time.
type place struct {
	namespace string
	lane      int
	rank      rank
}

// fairBacklog is a bounded queue that namespaces share. Their lanes are served in turn. When it is full, the namespace with the
// most items loses one of its lowest rank. So a flood, or a slow item, delays and displaces only its own namespace.
type fairBacklog[T any] struct {
	limit int
	// filled receives when there may be an item to take, and emptied when there may be none left, even in flight.
	filled, emptied sleep.WakeUp

	mu    sync.Mutex
	size  int
	added uint64
	// namespaces has an entry for each with an item that waits, or that has been taken and is not done.
	namespaces map[string]*namespaceBacklog[T]
	// turns has the lanes whose next item may be taken. The first is served next.
	turns []place
}

type namespaceBacklog[T any] struct {
	size  int
	lanes [lanesPerNamespace]lane[T]
}

type lane[T any] struct {
	queues [ranks][]numbered[T]
	// active says that it has a turn, or an item in flight.
	active bool
}

type numbered[T any] struct {
	item   T
	number uint64
}

func newFairBacklog[T any](limit int) *fairBacklog[T] {
	return &fairBacklog[T]{
		limit: limit, filled: sleep.NewWakeUp(), emptied: sleep.NewWakeUp(), namespaces: map[string]*namespaceBacklog[T]{},
	}
}

// waiting returns how many items of a namespace have yet to be taken.
func (b *fairBacklog[T]) waiting(namespace string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.sizeOf(namespace)
}

func (b *fairBacklog[T]) sizeOf(namespace string) int {
	if ns := b.namespaces[namespace]; ns != nil {
		return ns.size
	}
	return 0
}

// idle reports whether no item waits or is in flight.
func (b *fairBacklog[T]) idle() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.namespaces) == 0
}

// add queues an item. If the backlog was full, this item or another is dropped, and loser is its namespace.
func (b *fairBacklog[T]) add(at place, item T) (loser string, dropped bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if dropped = b.size == b.limit; dropped {
		if loser = b.makeRoom(at); b.size == b.limit {
			return loser, dropped
		}
	}
	ns := b.namespaces[at.namespace]
	if ns == nil {
		ns = &namespaceBacklog[T]{}
		b.namespaces[at.namespace] = ns
	}
	l := &ns.lanes[at.lane]
	b.added++
	l.queues[at.rank] = append(l.queues[at.rank], numbered[T]{item, b.added})
	ns.size++
	b.size++
	if !l.active {
		l.active = true
		b.giveTurn(at)
	}
	return loser, dropped
}

func (b *fairBacklog[T]) giveTurn(at place) {
	b.turns = append(b.turns, at)
	b.filled.Send()
}

// makeRoom drops an item of the namespace that has the most, and returns that namespace. If that would leave it with no
// more than the namespace that wants room, the latter loses instead: an item of a lower rank, or else the new one.
func (b *fairBacklog[T]) makeRoom(at place) (loser string) {
	loser, below := at.namespace, ranks
	for other, ns := range b.namespaces {
		if most := b.sizeOf(loser); ns.size > most || ns.size == most && other < loser {
			loser = other
		}
	}
	if b.sizeOf(loser)-1 <= b.sizeOf(at.namespace) {
		loser, below = at.namespace, at.rank
	}
	if ns := b.namespaces[loser]; ns != nil && ns.dropOne(below) {
		b.size--
	}
	return loser
}

// dropBelow drops every item of a lower rank than r, and returns how many there were.
func (b *fairBacklog[T]) dropBelow(r rank) (dropped int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, ns := range b.namespaces {
		for ns.dropOne(r) {
			dropped++
		}
	}
	b.size -= dropped
	return dropped
}

// dropOne drops the newest item of the lowest rank, if that is below the given one.
func (ns *namespaceBacklog[T]) dropOne(below rank) bool {
	for r := range below {
		var newest *[]numbered[T]
		for i := range ns.lanes {
			if q := &ns.lanes[i].queues[r]; len(*q) > 0 && (newest == nil || last(*q).number > last(*newest).number) {
				newest = q
			}
		}
		if newest != nil {
			*last(*newest) = numbered[T]{}
			*newest = (*newest)[:len(*newest)-1]
			ns.size--
			return true
		}
	}
	return false
}

func last[T any](s []T) *T { return &s[len(s)-1] }

// next returns the queue whose first item goes next, or nil: the urgent one, or else that with the oldest item.
func (l *lane[T]) next() (oldest *[]numbered[T]) {
	if len(l.queues[urgent]) > 0 {
		return &l.queues[urgent]
	}
	for r := range urgent {
		if q := &l.queues[r]; len(*q) > 0 && (oldest == nil || (*q)[0].number < (*oldest)[0].number) {
			oldest = q
		}
	}
	return oldest
}

// take returns the next item of the lane whose turn it is, if there is any. Call done once it has been dealt with.
func (b *fairBacklog[T]) take() (item T, from place, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.turns) > 0 {
		from, b.turns = b.turns[0], b.turns[1:]
		ns := b.namespaces[from.namespace]
		if q := ns.lanes[from.lane].next(); q != nil {
			item = (*q)[0].item
			clear((*q)[:1])
			*q = (*q)[1:]
			ns.size--
			b.size--
			return item, from, true
		}
		b.rest(from) // Its items were dropped.
	}
	return item, from, false
}

// done lets the lane's next item be taken.
func (b *fairBacklog[T]) done(from place) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.namespaces[from.namespace].lanes[from.lane].next() == nil {
		b.rest(from)
	} else {
		b.giveTurn(from)
	}
}

// rest takes a lane that has nothing to do, and forgets its namespace if it was the last.
func (b *fairBacklog[T]) rest(at place) {
	ns := b.namespaces[at.namespace]
	ns.lanes[at.lane] = lane[T]{}
	for i := range ns.lanes {
		if ns.lanes[i].active {
			return
		}
	}
	if delete(b.namespaces, at.namespace); len(b.namespaces) == 0 {
		b.emptied.Send()
	}
}
