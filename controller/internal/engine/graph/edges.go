package graph

import (
	"iter"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// maxOwners bounds a climb through owners, which a client could have made circular.
// Each level of templates adds at most four.
const maxOwners = 1000

// maxClimbed bounds the sums that indexing adds to: 100,000 pods, each with two resources and 60 owners.
const maxClimbed = 18_000_000

// Children yields the children of n that exist.
func (g *Graph) Children(n *api.Node) iter.Seq[*api.Node] {
	return func(yield func(*api.Node) bool) {
		for _, id := range n.Children {
			if child := g.Get(id); child != nil && !yield(child) {
				return
			}
		}
	}
}

// HasParent reports whether any edge leads to the node.
func (g *Graph) HasParent(id string) bool { return g.entry(id).hasParent }

// Link makes a node that has no parent run after the given ones, which are distinct.
func (g *Graph) Link(id string, parents []string) {
	child := g.Get(id)
	for _, parentID := range parents {
		parent := *g.Get(parentID)
		if e := g.entry(parentID); !e.ownsChildren {
			parent.Children, e.ownsChildren = slices.Clip(parent.Children), true
		}
		// Older copies of the parent share this array, but never see past their own length.
		parent.Children = append(parent.Children, id)
		g.record(&parent)
		g.entry(id).hasParent = true
		if encloses(&parent, child) {
			g.setOwner(id, parentID)
		}
	}
}

// Owners yields the nodes that contain n, innermost first: an attempt's Retry node, an
// item's group, a hook's subject, a group's boundary, and so on.
func (g *Graph) Owners(n *api.Node) iter.Seq[*api.Node] {
	return func(yield func(*api.Node) bool) {
		for id := range g.ownerIDs(n.ID) {
			if owner := g.Get(id); owner != nil && !yield(owner) {
				return
			}
		}
	}
}

func (g *Graph) ownerIDs(id string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for range maxOwners {
			if id = g.entry(id).owner; id == "" || !yield(id) {
				return
			}
		}
	}
}

// isTangled reports whether the nodes have more owners in all than is worth adding to. A client can write
// a small graph in which that would take minutes.
func (g *Graph) isTangled() bool {
	climbed := 0
	for id, n := range g.wf.Status.Nodes {
		for range g.ownerIDs(id) {
			climbed += 1 + min(len(n.ResourcesDuration), maxResources)
		}
		if climbed > maxClimbed {
			return true
		}
	}
	return false
}

func encloses(outer, inner *api.Node) bool { return statustext.Encloses(outer.Name, inner.Name) }

// Inside yields the nodes that n contains and that edges lead to from it.
func (g *Graph) Inside(n *api.Node) iter.Seq[*api.Node] {
	return func(yield func(*api.Node) bool) {
		seen := map[string]bool{}
		for queue := []*api.Node{n}; len(queue) > 0; queue = queue[1:] {
			for child := range g.Children(queue[0]) {
				if seen[child.ID] || !encloses(n, child) {
					continue
				}
				if !yield(child) {
					return
				}
				seen[child.ID] = true
				queue = append(queue, child)
			}
		}
	}
}

// Outbound returns the IDs that whatever follows the given nodes must be a child of.
func (g *Graph) Outbound(from []*api.Node) []string {
	w := outboundWalk{g: g, visited: map[string]bool{}, found: map[string]bool{}}
	for _, n := range from {
		w.visit(n)
	}
	return w.ids
}

type outboundWalk struct {
	g              *Graph
	visited, found map[string]bool
	ids            []string
}

func (w *outboundWalk) add(id string) {
	if !w.found[id] {
		w.found[id] = true
		w.ids = append(w.ids, id)
	}
}

func (w *outboundWalk) visit(n *api.Node) {
	if w.visited[n.ID] {
		return
	}
	w.visited[n.ID] = true
	children := slices.Collect(w.g.Children(n))
	switch {
	case len(children) == 0:
		w.add(n.ID)
	case n.Type == api.TypeRetry:
		w.add(children[len(children)-1].ID)
	case n.Type == api.TypeSteps, n.Type == api.TypeDAG:
		w.visitBody(n)
	case n.Type == api.TypeTaskGroup, n.Type.RunsPod() && children[0].Type == api.TypeContainer:
		for _, child := range children {
			w.visit(child)
		}
	case n.Type == api.TypeContainer:
		for _, child := range children {
			if child.BoundaryID == n.BoundaryID {
				w.visit(child)
			} else {
				w.add(n.ID)
			}
		}
	default:
		w.add(n.ID)
	}
}

// visitBody follows a Steps or DAG node's outboundNodes. One that was cut short has
// none; its last nodes stand in, since clients refuse a graph with an orphan in it.
func (w *outboundWalk) visitBody(n *api.Node) {
	reached := false
	for _, id := range n.OutboundNodes {
		if out := w.g.Get(id); out != nil {
			reached = true
			w.visit(out)
		}
	}
	if reached {
		return
	}
	for inner := range w.g.Inside(n) {
		if !slices.ContainsFunc(inner.Children, func(id string) bool { return w.inside(n, id) }) {
			reached = true
			w.add(inner.ID)
		}
	}
	if !reached {
		w.add(n.ID)
	}
}

func (w *outboundWalk) inside(outer *api.Node, id string) bool {
	n := w.g.Get(id)
	return n != nil && encloses(outer, n)
}
