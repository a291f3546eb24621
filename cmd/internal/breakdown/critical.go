package breakdown

import (
	"slices"
	"time"
)

// slack is how soon after its dependencies a node must start for them to count as what it waited for. If it starts later, it
// waited for something else, such as room under parallelism.
const slack = time.Second

// markCritical marks the chain of nodes that decided when b ended, and does the same inside each of them.
func (b *Bar) markCritical() {
	b.Critical = true
	// A daemon ends because its boundary does.
	for _, inner := range Chain(slices.DeleteFunc(slices.Clone(b.Inner), (*Bar).isDaemon)) {
		inner.markCritical()
	}
}

func (b *Bar) isDaemon() bool { return b.PodIP != "" }

// Chain returns the bars that decided when the last of them ended, in the order in which they ran. It starts from that last
// one, and goes back through what each waited for.
func Chain(bars []*Bar) (chain []*Bar) {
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
	if dependency := slices.MaxFunc(b.after, compareEnds); b.Start.Sub(dependency.End) <= slack {
		return dependency
	}
	return nil
}

// precedes reports whether b can have ended before next started.
func (b *Bar) precedes(next *Bar) bool {
	// A start that is known only to the second has been rounded down, and such an end may have been rounded up.
	rounded := next.Start.Nanosecond() == 0 || b.End.Add(time.Millisecond).Nanosecond() == 0
	return b.Start.Before(next.Start) && (!b.End.After(next.Start) || rounded && b.End.Unix() == next.Start.Unix())
}

func compareEnds(a, b *Bar) int { return a.End.Compare(b.End) }

func last(bars []*Bar) *Bar {
	if len(bars) == 0 {
		return nil
	}
	return bars[len(bars)-1]
}
