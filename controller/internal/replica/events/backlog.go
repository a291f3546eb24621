package events

import (
	"slices"
	"sync"
)

// fairBacklog is a bounded queue that namespaces share. They are served in turn, one item of each at a time. When it is full,
// the namespace with the most items loses its newest. So a flood, or a slow item, delays and displaces only its own namespace.
type fairBacklog[T any] struct {
	limit int
	// filled receives when there may be an item to take.
	filled chan struct{}

	mu   sync.Mutex
	size int
	// queues has an entry for each namespace with an item that waits, or that has been taken and is not done.
	queues map[string][]T
	// turns names the namespaces whose next item may be taken. The first is served next.
	turns []string
}

func newFairBacklog[T any](limit int) *fairBacklog[T] {
	return &fairBacklog[T]{limit: limit, filled: make(chan struct{}, 1), queues: map[string][]T{}}
}

// add queues an item. If the backlog was full, this item or another is dropped, and loser is its namespace.
func (b *fairBacklog[T]) add(namespace string, item T) (loser string, dropped bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size == b.limit {
		loser, dropped = b.makeRoom(namespace), true
		if loser == namespace {
			return loser, dropped
		}
	}
	if _, known := b.queues[namespace]; !known {
		b.giveTurn(namespace)
	}
	b.queues[namespace] = append(b.queues[namespace], item)
	b.size++
	return loser, dropped
}

func (b *fairBacklog[T]) giveTurn(namespace string) {
	b.turns = append(b.turns, namespace)
	select {
	case b.filled <- struct{}{}:
	default:
	}
}

// makeRoom drops the newest item of the longest queue, and returns that queue's namespace. If that would leave it
// no longer than the queue of the namespace that wants room, it drops nothing and returns that namespace.
func (b *fairBacklog[T]) makeRoom(namespace string) (loser string) {
	loser = namespace
	for other, queue := range b.queues {
		if len(queue) > len(b.queues[loser]) || len(queue) == len(b.queues[loser]) && other < loser {
			loser = other
		}
	}
	last := len(b.queues[loser]) - 1
	if last <= len(b.queues[namespace]) {
		return namespace
	}
	b.queues[loser] = slices.Delete(b.queues[loser], last, last+1)
	b.size--
	return loser
}

// take returns the oldest item of the namespace whose turn it is, if there is any. Call done once it has been dealt with.
func (b *fairBacklog[T]) take() (item T, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.turns) == 0 {
		return item, false
	}
	namespace := b.turns[0]
	queue := b.queues[namespace]
	item = queue[0]
	clear(queue[:1])
	b.queues[namespace], b.turns = queue[1:], b.turns[1:]
	b.size--
	return item, true
}

// done lets the namespace's next item be taken.
func (b *fairBacklog[T]) done(namespace string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queues[namespace]) == 0 {
		delete(b.queues, namespace)
	} else {
		b.giveTurn(namespace)
	}
}
