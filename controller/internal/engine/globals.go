package engine

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
)

// inRunOrder returns a node and all that its edges lead to, each after the nodes that it runs after.
func inRunOrder(g *graph.Graph, fromID string) (order []*api.Node) {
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

// withoutSupersededGlobals returns a Steps or DAG node without the global outputs that a step after it has set already.
// Only after a retry or a memoized resubmit can such a node end later than the steps that follow it.
func withoutSupersededGlobals(g *graph.Graph, n *api.Node) *api.Node {
	if n.Type != api.TypeSteps && n.Type != api.TypeDAG || len(globalNames(n)) == 0 {
		return n
	}
	superseded := map[string]bool{}
	for _, later := range inRunOrder(g, n.ID)[1:] {
		if names := globalNames(later); len(names) > 0 && later.Phase.Finished() && !isInside(g, later, n) {
			for _, name := range names {
				superseded[name] = true
			}
		}
	}
	kept := *n
	kept.Outputs = &api.Outputs{}
	for _, output := range n.Outputs.Parameters {
		if !superseded[outputPrefix+output.GlobalName] {
			kept.Outputs.Parameters = append(kept.Outputs.Parameters, output)
		}
	}
	for _, output := range n.Outputs.Artifacts {
		if !superseded[outputArtifactPrefix+output.GlobalName] {
			kept.Outputs.Artifacts = append(kept.Outputs.Artifacts, output)
		}
	}
	return &kept
}

// globalNames returns the variables under "workflow." that a node's outputs set.
func globalNames(n *api.Node) (names []string) {
	if n.Outputs == nil {
		return nil
	}
	for _, output := range n.Outputs.Parameters {
		if output.GlobalName != "" && output.Value != nil {
			names = append(names, outputPrefix+output.GlobalName)
		}
	}
	for _, output := range n.Outputs.Artifacts {
		if output.GlobalName != "" {
			names = append(names, outputArtifactPrefix+output.GlobalName)
		}
	}
	return names
}

func isInside(g *graph.Graph, n, outer *api.Node) bool {
	for owner := range g.Owners(n) {
		if owner.ID == outer.ID {
			return true
		}
	}
	return false
}
