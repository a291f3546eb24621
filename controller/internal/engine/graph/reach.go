package graph

import (
	"cmp"
	"slices"

	"oarlock.dev/oarlock/controller/api"
)

// SumDownstream sets each sum of progress to what clients expect of a finished
// workflow: everything that edges lead to from the node, and not only what it contains.
// Keeping that up all along would rewrite every earlier node at each step.
//
// Nodes are numbered as a depth-first walk leaves them. What a node reaches is then a
// few runs of numbers, usually one for each level of nesting, and a run's sum is the
// difference of two running totals.
func (g *Graph) SumDownstream() {
	w := reachWalk{g: g, reach: make(map[string][]span, g.Len()), before: make([]progress, 1, g.Len()+1)}
	if root := g.Get(g.wf.Name); root != nil {
		w.visit(root)
	}
	for _, n := range g.All() {
		sum := ownProgress(n)
		if !IsLeaf(n) {
			for _, s := range w.visit(n) {
				sum = sum.plus(w.before[s.end], 1).plus(w.before[s.start], -1)
			}
		}
		if w.copied > maxSpans {
			return
		}
		if sum.total > 0 && sum != parseProgress(n.Progress) {
			summed := *n
			summed.Progress = sum.String()
			g.record(&summed)
		}
	}
}

// maxSpans bounds the work, which edges can make grow as the square of the nodes. Past it, sums stay as they were.
const maxSpans = 5_000_000

// span is the numbers from start up to, but not including, end.
type span struct{ start, end int }

type reachWalk struct {
	g     *Graph
	reach map[string][]span
	// before[i] is the sum over the nodes numbered below i.
	before []progress
	copied int
}

// visit returns the numbers of n and of all that it reaches.
func (w *reachWalk) visit(n *api.Node) []span {
	if spans, seen := w.reach[n.ID]; seen {
		return spans
	}
	w.reach[n.ID] = nil // ends a cycle
	var spans []span
	for _, id := range n.Children {
		if child := w.g.Get(id); child != nil && w.copied <= maxSpans {
			reached := w.visit(child)
			spans = append(spans, reached...)
			w.copied += len(reached)
		}
	}
	number := len(w.before) - 1
	w.before = append(w.before, w.before[number].plus(ownProgress(n), 1))
	w.reach[n.ID] = union(append(spans, span{number, number + 1}))
	return w.reach[n.ID]
}

func union(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	merged := spans[:1]
	for _, s := range spans[1:] {
		if last := &merged[len(merged)-1]; s.start <= last.end {
			last.end = max(last.end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return slices.Clone(merged)
}
