package breakdown

import (
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/timeline"
)

// slack is how soon after its dependencies a node must start for them to count as what it waited for. If it starts later, it
// waited for something else, such as room under parallelism.
const slack = time.Second

// markCritical marks the chain of nodes that decided when b ended, and does the same inside each of them.
func (b *Bar) markCritical() {
	b.Critical = true
	for _, inner := range chainOf(slices.DeleteFunc(slices.Clone(b.Inner), func(inner *Bar) bool { return inner.done.IsZero() })) {
		inner.markCritical()
	}
}

// settle works out when b was done, once the bars inside it are settled.
func (b *Bar) settle() {
	b.done = b.End
	switch {
	case b.Works() && b.PodIP != "":
		// A daemon ends because its boundary does, and holds others up only until it runs.
		b.done = time.Time{}
		if i := slices.IndexFunc(b.Stages, func(s timeline.Stage) bool { return s.Name == timeline.Running }); i > 0 {
			b.done = b.Stages[i].Start
		}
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

// chainOf returns the bars that decided when the last of them was done, in the order in which they ran. It starts from that
// last one, and goes back through what each waited for.
func chainOf(bars []*Bar) (chain []*Bar) {
	byEnd := slices.Clone(bars)
	slices.SortStableFunc(byEnd, compareEnds)
	free := make(map[*Bar]bool, len(bars))
	for _, b := range bars {
		free[b] = true
	}
	for at := last(byEnd); at != nil; {
		chain, free[at] = append(chain, at), false
		if dependency := at.heldBy(); free[dependency] {
			at = dependency
			continue
		}
		// The chain goes back in time, so what is dropped here cannot be of use later.
		for len(byEnd) > 0 && (!free[last(byEnd)] || !last(byEnd).precedes(at)) {
			byEnd = byEnd[:len(byEnd)-1]
		}
		at = last(byEnd)
	}
	slices.Reverse(chain)
	return chain
}

// heldBy returns the dependency whose end allowed b to start, or nil.
func (b *Bar) heldBy() *Bar {
	if len(b.after) == 0 {
		return nil
	}
	if dependency := slices.MaxFunc(b.after, compareEnds); b.Start.Sub(dependency.done) <= slack {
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
