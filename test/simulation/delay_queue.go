package simulation

import (
	"cmp"
	"slices"
	"time"
)

// A delayQueue holds the events that have yet to happen. Events that are due at the same time happen in the order in which
// they were added.
type delayQueue struct {
	// entries is sorted by time, with the next event at the end.
	entries []entry
	// required counts the events and clients that must finish before the run may end.
	required int
}

type entry struct {
	at time.Time
	do func()
}

// afterUnlessOver adds an event that is dropped if the run ends first.
func (q *delayQueue) afterUnlessOver(delay time.Duration, do func()) {
	at := time.Now().Add(max(delay, 0))
	i, _ := slices.BinarySearchFunc(q.entries, at, func(e entry, at time.Time) int { return cmp.Or(at.Compare(e.at), 1) })
	q.entries = slices.Insert(q.entries, i, entry{at, do})
}

// after adds an event that the run must wait for.
func (q *delayQueue) after(delay time.Duration, do func()) {
	q.required++
	q.afterUnlessOver(delay, func() {
		q.required--
		do()
	})
}

func (q *delayQueue) every(period time.Duration, do func()) {
	q.afterUnlessOver(period, func() {
		do()
		q.every(period, do)
	})
}

func (q *delayQueue) untilNext() time.Duration { return time.Until(q.entries[len(q.entries)-1].at) }

func (q *delayQueue) doNext() {
	last := len(q.entries) - 1
	next := q.entries[last]
	q.entries = q.entries[:last]
	next.do()
}
