package graph

import (
	"iter"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// View is the part of a Graph that changes nothing.
type View interface {
	Get(id string) *api.Node
	Named(name string) *api.Node
	FreeID(name string) string
	All() []*api.Node
	Open() []*api.Node
	Inside(n *api.Node) iter.Seq[*api.Node]
	Numbered(parent *api.Node, stem string) []*api.Node
	LastAttempt(n *api.Node) *api.Node
	Load(boundaryID string) Load
	Pods() Pods
}

// IsLeaf reports whether a node does work of its own, and so has its own progress and not a sum.
func IsLeaf(n *api.Node) bool {
	return n.Type.RunsPod() || n.Type == api.TypeContainer || n.Type == api.TypeSuspend
}

// EffectivePhase is a node's phase as the steps after it see it. A pod that a memoized resubmit has kept is stored as
// Skipped, but counts as Succeeded.
func EffectivePhase(n *api.Node) api.Phase {
	if n.Phase == api.Skipped && statustext.KeptByResubmit.Is(n.Message) {
		return api.Succeeded
	}
	return n.Phase
}

// IsBroken reports whether a node ended because its template could not be carried out,
// and not because its work failed.
func IsBroken(n *api.Node) bool {
	return n.Phase == api.Error && !n.Type.RunsPod() && n.Type != api.TypeRetry && statustext.ShowsOwnError(n.Message)
}

// Numbered returns the children of a node that are items or attempts of the given name, in order.
func (g *Graph) Numbered(parent *api.Node, stem string) []*api.Node {
	var found []*api.Node
	for child := range g.Children(parent) {
		if statustext.Number(stem, child.Name) >= 0 {
			found = append(found, child)
		}
	}
	slices.SortStableFunc(found, func(a, b *api.Node) int { return statustext.Number(stem, a.Name) - statustext.Number(stem, b.Name) })
	return found
}

// LastAttempt returns the node that speaks for n: its last attempt, or else itself.
func (g *Graph) LastAttempt(n *api.Node) *api.Node {
	if n.Type == api.TypeRetry {
		if attempts := g.Numbered(n, n.Name); len(attempts) > 0 {
			return attempts[len(attempts)-1]
		}
	}
	return n
}

// HasDaemon reports whether a daemon hangs from a group, and so may outlast it.
func (g *Graph) HasDaemon(group *api.Node) bool {
	for child := range g.Children(group) {
		if child.PodIP != "" {
			return true
		}
	}
	return false
}

// InExitHandler reports whether a node is an exit handler or lies inside one.
func (g *Graph) InExitHandler(n *api.Node) bool {
	for owner := range g.Owners(n) {
		if n.Flag.Hooked && n.Name == statustext.ExitHookName(owner.Name) {
			return true
		}
		n = owner
	}
	return n.Name == statustext.ExitHookName(g.wf.Name)
}

// InRunOrder returns a node and all that its edges lead to, each after the nodes that it runs after.
func (g *Graph) InRunOrder(fromID string) (order []*api.Node) {
	seen := map[string]bool{}
	var visit func(n *api.Node)
	visit = func(n *api.Node) {
		if n == nil || seen[n.ID] {
			return
		}
		seen[n.ID] = true
		for _, id := range slices.Backward(n.Children) {
			visit(g.Get(id))
		}
		order = append(order, n)
	}
	visit(g.Get(fromID))
	slices.Reverse(order)
	return order
}

// Any reports whether some node passes the test.
func (g *Graph) Any(test func(*api.Node) bool) bool {
	for _, n := range g.wf.Status.Nodes {
		if test(n) {
			return true
		}
	}
	return false
}
