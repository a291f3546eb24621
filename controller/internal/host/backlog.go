package host

import "sync"

// fairBacklog is a bounded queue that namespaces share. They are served in turn, and when it
// is full the one that has most loses its newest: a flood delays and displaces only its own.
type fairBacklog[T any] struct {
	limit int
	// filled receives after an item is added.
	filled chan struct{}

	mu    sync.Mutex
	size  int
	lines map[string][]T
	// turns names the namespaces that have a line, the next first.
	turns []string
}

func newFairBacklog[T any](limit int) *fairBacklog[T] {
	return &fairBacklog[T]{limit: limit, filled: make(chan struct{}, 1), lines: map[string][]T{}}
}

// add reports whether an item, this one or another, had to be dropped.
func (b *fairBacklog[T]) add(namespace string, item T) (dropped bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if dropped = b.size == b.limit; dropped && !b.makeRoom(namespace) {
		return true
	}
	if b.lines[namespace] == nil {
		b.turns = append(b.turns, namespace)
	}
	b.lines[namespace] = append(b.lines[namespace], item)
	b.size++
	select {
	case b.filled <- struct{}{}:
	default:
	}
	return dropped
}

// makeRoom shortens the longest line, unless that would leave it shorter than the namespace's own.
func (b *fairBacklog[T]) makeRoom(namespace string) bool {
	longest := namespace
	for _, other := range b.turns {
		if len(b.lines[other]) > len(b.lines[longest]) {
			longest = other
		}
	}
	line := b.lines[longest]
	last := len(line) - 1
	if last <= len(b.lines[namespace]) {
		return false
	}
	clear(line[last:])
	b.lines[longest] = line[:last]
	b.size--
	return true
}

// take returns the oldest item of the namespace whose turn it is, if there is any.
func (b *fairBacklog[T]) take() (item T, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size == 0 {
		return item, false
	}
	namespace := b.turns[0]
	line := b.lines[namespace]
	item = line[0]
	clear(line[:1])
	b.size--
	if b.turns = b.turns[1:]; len(line) == 1 {
		delete(b.lines, namespace)
	} else {
		b.lines[namespace], b.turns = line[1:], append(b.turns, namespace)
	}
	return item, true
}
