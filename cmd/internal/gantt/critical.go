package gantt

import (
	"slices"
	"sort"
	"time"
)

// slack is how soon after its dependencies a node must start for them to count as what it waited for. If it starts later, it
// waited for something else, such as room under parallelism.
const slack = time.Second

// markCritical marks the chain of nodes that decided when b ended. The chain starts at the node inside b that ended last,
// and goes back through what each node waited for. The same is done inside each of those nodes.
func (b *bar) markCritical() {
	b.critical = true
	// A daemon ends because its boundary does.
	byEnd := slices.DeleteFunc(slices.Clone(b.inner), func(inner *bar) bool { return inner.PodIP != "" })
	slices.SortStableFunc(byEnd, compareEnds)
	for at := last(byEnd); at != nil && !at.critical; at = at.heldBy(byEnd) {
		at.markCritical()
	}
}

// heldBy returns the bar whose end allowed b to start, or nil. byEnd holds b's siblings.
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
