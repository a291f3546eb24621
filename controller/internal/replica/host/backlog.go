package host

import (
	"slices"
	"sync"
)

// fairBacklog is a bounded queue that namespaces share. They are served in turn, one item of each at a time, and when
// it is full the one that has most loses its newest. So a flood, or an item that is slow, delays and displaces only its own.
type fairBacklog[T any] struct {
	limit int
	// filled receives when there may be an item to take.
	filled chan struct{}

	mu   sync.Mutex
	size int
	// lines has an entry for each namespace with an item that waits, or has been taken and is not done.
	lines map[string][]T
	// turns names the namespaces whose next item may be taken, the next first.
	turns []string
}

func newFairBacklog[T any](limit int) *fairBacklog[T] {
	return &fairBacklog[T]{limit: limit, filled: make(chan struct{}, 1), lines: map[string][]T{}}
}

// add returns the namespace of the item, this one or another, that had to be dropped, if one had to be.
func (b *fairBacklog[T]) add(namespace string, item T) (loser string, dropped bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if dropped = b.size == b.limit; dropped {
		if loser = b.makeRoom(namespace); loser == namespace {
			return loser, true
		}
	}
	if _, known := b.lines[namespace]; !known {
		b.giveTurn(namespace)
	}
	b.lines[namespace] = append(b.lines[namespace], item)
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

// makeRoom shortens the longest line and names it, unless that would leave it shorter than the namespace's own.
func (b *fairBacklog[T]) makeRoom(namespace string) (loser string) {
	loser = namespace
	for other, line := range b.lines {
		if len(line) > len(b.lines[loser]) || len(line) == len(b.lines[loser]) && other < loser {
			loser = other
		}
	}
	line := b.lines[loser]
	last := len(line) - 1
	if last <= len(b.lines[namespace]) {
		return namespace
	}
	b.lines[loser] = slices.Delete(line, last, last+1)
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
	line := b.lines[namespace]
	item = line[0]
	clear(line[:1])
	b.lines[namespace], b.turns = line[1:], b.turns[1:]
	b.size--
	return item, true
}

// done lets the namespace's next item be taken.
func (b *fairBacklog[T]) done(namespace string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.lines[namespace]) == 0 {
		delete(b.lines, namespace)
	} else {
		b.giveTurn(namespace)
	}
}
