package permits

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// Nesting says which of a workflow's holders keep their permits until a given node has ended.
type Nesting struct {
	graph *graph.Graph
	// lasting has, by node, the holders that do not end before it does: itself, and the daemons of its template.
	lasting map[string][]string
}

// NewNesting takes the Holding of the workflow's record.
func NewNesting(g *graph.Graph, holding map[string][]permit.Lock) Nesting {
	x := Nesting{graph: g, lasting: map[string][]string{}}
	for id := range holding {
		n := g.Get(id)
		if n == nil || n.Phase.Finished() {
			continue
		}
		x.lasting[id] = append(x.lasting[id], id)
		if n.Daemoned && n.BoundaryID != "" {
			x.lasting[n.BoundaryID] = append(x.lasting[n.BoundaryID], id)
		}
	}
	return x
}

// Around returns, sorted, the nodes that hold a permit and cannot end before n has. n may be nil.
func (x Nesting) Around(n *api.Node) (holders []string) {
	if n == nil || len(x.lasting) == 0 {
		return nil
	}
	for owner := range x.graph.Owners(n) {
		// A hook's subject ends without waiting for the hook.
		if !n.Flag.Hooked || n.Flag.Retried {
			holders = append(holders, x.lasting[owner.ID]...)
		}
		n = owner
	}
	slices.Sort(holders)
	return slices.Compact(holders)
}
