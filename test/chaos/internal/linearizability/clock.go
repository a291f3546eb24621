package linearizability

import (
	"math"
	"sort"
	"sync"
	"time"
)

// A Span holds the moment of an event. Its ends are readings of one clock that never goes back.
type Span struct{ From, To time.Duration }

// A Clock tells when an etcd reached each revision, from a series of linearizable reads.
type Clock struct {
	mu       sync.Mutex
	readings []reading
}

type reading struct {
	revision int64
	during   Span
}

// Read notes that a read, which began after the last one ended, found the store at this revision.
func (c *Clock) Read(revision int64, during Span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readings = append(c.readings, reading{revision, during})
}

// Between returns a span that holds the writes of both revisions.
func (c *Clock) Between(first, last int64) Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	reached := func(revision int64) int {
		return sort.Search(len(c.readings), func(i int) bool { return c.readings[i].revision >= revision })
	}
	span := Span{To: math.MaxInt64}
	if i := reached(first); i > 0 {
		span.From = c.readings[i-1].during.From
	}
	if i := reached(last); i < len(c.readings) {
		span.To = c.readings[i].during.To
	}
	return span
}
