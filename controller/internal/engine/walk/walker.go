// Package walk visits the unfinished calls of a workflow, from the entrypoint down, and moves each on as far as it can.
//
// A visit goes through these layers, in this order. Each returns a flow.Result, and the next is reached only if it is done.
//
//	the workflow   workflow.go       the entrypoint, then the exit handler
//	a task         dag.go            depends
//	a loop         loop.go           one call for each item
//	a call         call.go           fail-fast, room to start, when; and afterwards its hooks (hooks.go)
//	its template   template.go       the cache (memoize.go), attempts (retry.go), inputs, locks (lock.go)
//	its body       bodyOf            steps.go, dag.go, suspend.go or pod.go
//
// A Steps or DAG body is made of calls, so the layers repeat. For example, the first walk over a Steps template with one
// container step makes the Steps node, the group's node and the Pod node, and offers the pod. The step waits on its pod,
// so the group and the template wait on their nodes. Once package podresult has finished the Pod node, the next walk finds
// the step done, and finishes the group and the template.
//
// # A new type of template
//
// docs/design/contributing.md lists all the files that a new type touches. One that runs in a Pod node needs nothing in
// the engine, unless its pod needs something fetched, as package podbuild fetches plugins.
//
// One with a node type of its own needs a case in [bodyOf], which chooses how a template runs. A test fails until it has
// one. If it has no pod, write its body in a new file here, and add it to graph.IsLeaf unless it contains other nodes.
// Then see whether two other rules apply to it: resume.undecided says which unfinished nodes a client's retry makes anew,
// and repository.SetStore gives a log only to a Pod node.
package walk

import (
	"cmp"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/estimate"
	"oarlock.dev/oarlock/controller/internal/engine/finish"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/interrupt"
	"oarlock.dev/oarlock/controller/internal/engine/limit"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/engine/permits"
	"oarlock.dev/oarlock/controller/internal/engine/podbuild"
	"oarlock.dev/oarlock/controller/internal/engine/podresult"
	"oarlock.dev/oarlock/controller/internal/engine/status"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/language/plan"
)

// Walker walks a workflow during one decision.
type Walker struct {
	Workflow   *api.Workflow
	Config     *config.Config
	Plan       *plan.Plan
	Graph      *graph.Graph
	Status     *status.Writer
	Vars       *vars.Sources
	Clock      *flow.Clock
	Waits      *flow.Waits
	Asker      *need.Asker
	Interrupts interrupt.Rules
	Budget     *limit.Budget
	Locks      *permits.Requests
	Pods       *podresult.Cache
	Builder    podbuild.Builder
	Finisher   *finish.Finisher
	// Baseline gives new nodes their estimates. It may be nil.
	Baseline *estimate.Baseline

	// These two belong to one walk. starting says that some node's turn has come to get a pod.
	parallelism limit.Parallelism
	starting    bool
}

// childOf is the Parents of a node that hangs from one other.
func childOf(id string) func() []string { return func() []string { return []string{id} } }

// find returns the node at a position, or nil. A node that a client's retry has cut loose is joined to the graph again.
func find(g *graph.Graph, at *calls.Position) *api.Node {
	if at.HasNode() {
		return g.Get(at.ID)
	}
	n := g.Named(at.Name)
	if n == nil {
		return nil
	}
	at.ID = n.ID
	if at.Parents != nil && !g.HasParent(n.ID) {
		g.Link(n.ID, at.Parents())
	}
	return n
}

// create adds the node at a position, filling in all that follows from its place.
func (w *Walker) create(at *calls.Position, n api.Node) *api.Node {
	n.Name, n.StartedAt, n.TemplateScope = at.Name, w.Clock.WholeSeconds(), w.Plan.ScopeName(at.In.TemplateScope())
	n.DisplayName = cmp.Or(n.DisplayName, at.DisplayName())
	if w.Baseline != nil {
		n.EstimatedDuration = w.Baseline.Node(w.Workflow, at.Name)
	}
	if n.Phase.Finished() {
		n.FinishedAt = n.StartedAt
	}
	if at.In != nil {
		n.BoundaryID = at.In.ID
	}
	var parents []string
	if at.Parents != nil {
		parents = at.Parents()
	}
	added := w.Graph.Add(n, parents)
	at.ID = added.ID
	return added
}

// draft starts the record of a node that belongs to a call.
func (w *Walker) draft(c *calls.Call, kind api.NodeType, phase api.Phase) api.Node {
	target, err := w.Vars.Target(c)
	if err != nil {
		target = c.Step
	}
	return api.Node{
		Type: kind, Phase: phase, TemplateName: target.Template, TemplateRef: target.TemplateRef,
		Flag: api.NodeFlag{Hooked: c.IsHook()}, Memoization: c.Memoization,
	}
}

// resultOf returns what a node means to the calls that follow it. n is nil if it could not be made yet.
func resultOf(n *api.Node) flow.Result {
	switch {
	case n != nil && n.Phase.Finished():
		return flow.Done
	case n != nil && n.Daemoned:
		return flow.Serving
	}
	return flow.Waiting(flow.WaitNodes)
}
