package gantt

import (
	"slices"
	"sort"
	"time"
)

// slack is how soon after its dependencies a node must start for them to be what held it.
// If it starts later, it waited for something else to end, such as the holder of its slot.
const slack = time.Second

// markCritical marks the chain of nodes that decided when b ended: the one inside it that
// ended last, the one for which that waited, and so on back, and likewise inside each.
func (b *bar) markCritical() {
	b.critical = true
	// A daemon ends because its boundary does.
	byEnd := slices.DeleteFunc(slices.Clone(b.inner), func(inner *bar) bool { return inner.PodIP != "" })
	slices.SortStableFunc(byEnd, compareEnds)
	for at := last(byEnd); at != nil && !at.critical; at = at.heldBy(byEnd) {
		at.markCritical()
	}
}

// heldBy returns the bar whose end let b start, or nil. byEnd are the bars beside it.
func (b *bar) heldBy(byEnd []*bar) *bar {
	if len(b.after) > 0 {
		dependency := slices.MaxFunc(b.after, compareEnds)
		if dependency.PodIP == "" && b.Start.Sub(dependency.End) <= slack {
			return dependency
		}
	}
	over := byEnd[:sort.Search(len(byEnd), func(i int) bool { return byEnd[i].End.After(b.Start) })]
	for len(over) > 0 && last(over).critical {
		over = over[:len(over)-1]
	}
	return last(over)
}

func compareEnds(a, b *bar) int { return a.End.Compare(b.End) }

func last(bars []*bar) *bar {
	if len(bars) == 0 {
		return nil
	}
	return bars[len(bars)-1]
}
