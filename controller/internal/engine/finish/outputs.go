package finish

import (
	"cmp"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// maxKeptValue is the longest output that a step keeps once the workflow is over its size limit.
const maxKeptValue = 256

// DropLargeOutputs takes the long values out of a node that is finishing. Its artifacts stay, so that they can be found
// and collected.
func DropLargeOutputs(n *api.Node) {
	if n.Outputs == nil {
		return
	}
	kept := *n.Outputs
	if kept.Result != nil && len(*kept.Result) > maxKeptValue {
		kept.Result = nil
	}
	isLong := func(p api.Parameter) bool { return len(values.Text(p.Value)) > maxKeptValue }
	kept.Parameters = slices.DeleteFunc(slices.Clone(kept.Parameters), isLong)
	if kept.Result != n.Outputs.Result || len(kept.Parameters) < len(n.Outputs.Parameters) {
		n.Outputs, n.Message = &kept, cmp.Or(n.Message, statustext.OutputsDropped.Message())
	}
}

// dropDerivedOutputs takes the parameters out of a Steps or DAG node whose steps have lost some. They could be wrong:
// defaults in place of values, or lists with gaps.
func (f *Finisher) dropDerivedOutputs(n *api.Node) {
	if len(values.Parameters(n.Outputs)) > 0 && f.lostOutputsIn(n) {
		n.Outputs, n.Message = &api.Outputs{Artifacts: n.Outputs.Artifacts}, cmp.Or(n.Message, statustext.OutputsDropped.Message())
	}
}

func (f *Finisher) lostOutputsIn(boundary *api.Node) bool {
	return (boundary.Type == api.TypeSteps || boundary.Type == api.TypeDAG) &&
		f.Graph.Any(func(n *api.Node) bool { return n.BoundaryID == boundary.ID && statustext.OutputsDropped.Is(n.Message) })
}

// CachePut saves the outputs of a node that is about to succeed, if it is memoized. It comes before Finish, so that no
// crash can lose an entry.
func (f *Finisher) CachePut(n *api.Node, outputs *api.Outputs) flow.Result {
	if n.Memoization == nil || f.Status.Oversize() != "" && f.lostOutputsIn(n) {
		return flow.Done
	}
	memo := &need.Memo{NodeID: n.ID, Outputs: outputs, CreatedAt: f.Clock.WholeSeconds(), LastHitAt: f.Clock.WholeSeconds()}
	_, r := f.Asker.Ask(need.Request{Need: need.ForMemo(need.SaveMemo, n.Memoization), Memo: memo})
	return r
}

// withoutSupersededGlobals returns a node's outputs, less the global ones that a step after it has set already. Only a
// Steps or DAG node can end later than the steps that follow it, and only after a retry or a memoized resubmit.
func withoutSupersededGlobals(g *graph.Graph, n *api.Node) *api.Outputs {
	if n.Type != api.TypeSteps && n.Type != api.TypeDAG || len(globalsOf(n)) == 0 {
		return n.Outputs
	}
	superseded := map[global]bool{}
	for _, later := range g.InRunOrder(n.ID)[1:] {
		if globals := globalsOf(later); len(globals) > 0 && later.Phase.Finished() && !isInside(g, later, n) {
			for _, set := range globals {
				superseded[set] = true
			}
		}
	}
	parameters, artifacts := slices.Clone(n.Outputs.Parameters), slices.Clone(n.Outputs.Artifacts)
	return &api.Outputs{
		Parameters: slices.DeleteFunc(parameters, func(p api.Parameter) bool { return superseded[global{parameter: p.GlobalName}] }),
		Artifacts:  slices.DeleteFunc(artifacts, func(a storage.Artifact) bool { return superseded[global{artifact: a.GlobalName}] }),
	}
}

// global names one of the workflow's outputs.
type global struct{ parameter, artifact string }

func globalsOf(n *api.Node) (globals []global) {
	for _, output := range values.Parameters(n.Outputs) {
		if output.GlobalName != "" && output.Value != nil {
			globals = append(globals, global{parameter: output.GlobalName})
		}
	}
	for _, output := range values.Artifacts(n.Outputs) {
		if output.GlobalName != "" {
			globals = append(globals, global{artifact: output.GlobalName})
		}
	}
	return globals
}

func isInside(g *graph.Graph, n, outer *api.Node) bool {
	for owner := range g.Owners(n) {
		if owner.ID == outer.ID {
			return true
		}
	}
	return false
}
