package breakdown

import (
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/timeline"
)

// slack is how soon after its dependencies a node must start for them to count as what it waited for. If it starts later, it
// waited for something else that was not recorded, such as room under parallelism in a run of Argo's.
const slack = time.Second

// markCritical marks the chain of nodes that decided when b ended, and does the same inside each of them.
func (b *Bar) markCritical() {
	b.Critical = true
	for _, inner := range Chain(b.Inner) {
		inner.markCritical()
	}
}

// settle works out when b was done, once the bars inside it are settled.
func (b *Bar) settle() {
	b.done = b.End
	switch {
	case b.Works() && b.PodIP != "":
		// A daemon ends because its boundary does, and holds others up only until it runs.
		b.done = b.runsFrom()
	case !b.Works() && b.Phase.Finished() && !b.FinishedAt.IsZero() && b.End.Sub(b.FinishedAt.Time) >= time.Second:
		// Its span covers a daemon that outlived it.
		end := b.FinishedAt.Time
		for _, inner := range b.Inner {
			end = later(end, inner.done)
		}
		b.cut(b.Start, within(end, b.Start, b.End))
		b.done = b.End
	}
}

// Chain returns the bars that decided when the last of them was done, in the order in which they ran. It starts from that
// last one, and goes back through what each waited for.
func Chain(bars []*Bar) (chain []*Bar) {
	byEnd := slices.DeleteFunc(slices.Clone(bars), func(b *Bar) bool { return b.done.IsZero() })
	slices.SortStableFunc(byEnd, compareEnds)
	free := make(map[*Bar]bool, len(bars))
	for _, b := range byEnd {
		free[b] = true
	}
	for at := last(byEnd); at != nil; {
		chain, free[at] = append(chain, at), false
		ready := at.ready()
		if dependency := at.heldBy(ready); free[dependency] {
			at = dependency
			continue
		}
		// The chain goes back in time, so what is dropped here cannot be of use later.
		for len(byEnd) > 0 && (!free[last(byEnd)] || !last(byEnd).precedes(at) || last(byEnd).done.Sub(ready) > slack) {
			byEnd = byEnd[:len(byEnd)-1]
		}
		at = last(byEnd)
	}
	slices.Reverse(chain)
	return chain
}

// ready returns when b could have started. A step that waits for room under parallelism has no node yet, so that wait is
// recorded in a node around it.
func (b *Bar) ready() time.Time {
	ready := b.Start
	for outer := b.Parent; outer != nil; outer = outer.Parent {
		if waits := outer.waitsAfter(b.Start.Add(-slack)); len(waits) > 0 && waits[0].Name == timeline.Queued {
			ready = earlier(ready, waits[0].Start)
		}
	}
	return ready
}

// heldBy returns the dependency whose end made b ready, or nil.
func (b *Bar) heldBy(ready time.Time) *Bar {
	if len(b.after) == 0 {
		return nil
	}
	if dependency := slices.MaxFunc(b.after, compareEnds); ready.Sub(dependency.done) <= slack {
		return dependency
	}
	return nil
}

// precedes reports whether b can have ended before next started.
func (b *Bar) precedes(next *Bar) bool {
	// A start that is known only to the second has been rounded down, and such an end may have been rounded up.
	rounded := next.Start.Nanosecond() == 0 || b.done.Add(time.Millisecond).Nanosecond() == 0
	return b.Start.Before(next.Start) && (!b.done.After(next.Start) || rounded && b.done.Unix() == next.Start.Unix())
}

func compareEnds(a, b *Bar) int { return a.done.Compare(b.done) }

func last(bars []*Bar) *Bar {
	if len(bars) == 0 {
		return nil
	}
	return bars[len(bars)-1]
}
