package graph

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
)

// Rewind replaces and removes nodes, finished ones too. It is for the one commit that
// resumes a workflow after a client has retried it.
func (g *Graph) Rewind(replace []*api.Node, remove []string) {
	for _, n := range replace {
		normalizeProgress(n)
		g.record(n)
	}
	for _, id := range remove {
		delete(g.wf.Status.Nodes, id)
		g.version++
	}
	g.index()
	g.PruneEdges()
}

// PruneEdges drops the edges to missing nodes, which clients leave behind.
func (g *Graph) PruneEdges() {
	missing := func(id string) bool { return g.Get(id) == nil }
	var dangling []string
	for id, n := range g.wf.Status.Nodes {
		if slices.ContainsFunc(n.Children, missing) || slices.ContainsFunc(n.OutboundNodes, missing) {
			dangling = append(dangling, id)
		}
	}
	slices.Sort(dangling)
	for _, id := range dangling {
		n := *g.Get(id)
		n.Children = slices.DeleteFunc(slices.Clone(n.Children), missing)
		n.OutboundNodes = slices.DeleteFunc(slices.Clone(n.OutboundNodes), missing)
		g.record(&n)
	}
}
