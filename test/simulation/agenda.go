package simulation

import (
	"cmp"
	"slices"
	"time"
)

// An agenda holds what is yet to happen. Things due at one moment happen in the order in which they were planned.
type agenda struct {
	// entries has the next last.
	entries []entry
	// owed counts what must happen before a run may end.
	owed int
}

type entry struct {
	at time.Time
	do func()
}

// unlessOver plans something that the end of the run cancels.
func (a *agenda) unlessOver(delay time.Duration, do func()) {
	at := time.Now().Add(max(delay, 0))
	i, _ := slices.BinarySearchFunc(a.entries, at, func(e entry, at time.Time) int { return cmp.Or(at.Compare(e.at), 1) })
	a.entries = slices.Insert(a.entries, i, entry{at, do})
}

// after plans something that the run waits for.
func (a *agenda) after(delay time.Duration, do func()) {
	a.owed++
	a.unlessOver(delay, func() {
		a.owed--
		do()
	})
}

func (a *agenda) every(period time.Duration, do func()) {
	a.unlessOver(period, func() {
		do()
		a.every(period, do)
	})
}

func (a *agenda) untilNext() time.Duration { return time.Until(a.entries[len(a.entries)-1].at) }

func (a *agenda) doNext() {
	last := len(a.entries) - 1
	next := a.entries[last]
	a.entries = a.entries[:last]
	next.do()
}
