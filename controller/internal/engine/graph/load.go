package graph

import (
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/api"
)

// Load counts the nodes directly inside one Steps or DAG node.
type Load struct {
	// Active counts open Pod, Steps and DAG nodes, less those that wait for a lock.
	Active int
	// Waiting counts the nodes that do.
	Waiting int
	// Calls counts the same, but with a Retry node in place of its attempts.
	Calls int
	// Failed counts the calls that have failed or errored.
	Failed int
}

// Pods counts a workflow's open Pod nodes, less those that wait for a lock. Awaiting leaves out those whose turn has not come.
type Pods struct{ Open, Awaiting, Running int }

// Steps counts the nodes that are past waiting for a pod, and the Pod and Suspend nodes that have finished.
type Steps struct{ Started, Finished int }

// CountSteps is Graph.Steps for a workflow that has no Graph.
func CountSteps(wf *api.Workflow) (s Steps) {
	for _, n := range wf.Status.Nodes {
		s.add(n, 1)
	}
	return s
}

func (s *Steps) add(n *api.Node, sign int) {
	if n.Type.RunsPod() && !n.AwaitsPod() {
		s.Started += sign
	}
	if (n.Type.RunsPod() || n.Type == api.TypeSuspend) && n.Phase.Finished() {
		s.Finished += sign
	}
}

// Steps returns the counts for the whole workflow.
func (g *Graph) Steps() Steps { return g.steps }

// podIndex keeps the open Pod nodes in order, and puts off the sorting until asked.
type podIndex struct {
	Pods
	sorted, added []string
	needsMerge    bool
}

// Load returns the counts for a boundary.
func (g *Graph) Load(boundaryID string) Load { return g.entry(boundaryID).load }

// Pods returns the counts for the whole workflow.
func (g *Graph) Pods() Pods { return g.pods.Pods }

// OpenPods returns the sorted IDs of the open Pod nodes. Later changes leave the list alone.
func (g *Graph) OpenPods() []string {
	p := &g.pods
	if !p.needsMerge {
		return p.sorted
	}
	slices.Sort(p.added)
	merged := make([]string, 0, p.Open)
	for a, b := p.sorted, p.added; len(a)+len(b) > 0; {
		if len(a) == 0 || len(b) > 0 && b[0] < a[0] {
			a, b = b, a
		}
		if !g.Get(a[0]).Phase.Finished() {
			merged = append(merged, a[0])
		}
		a = a[1:]
	}
	p.sorted, p.added, p.needsMerge = merged, nil, false
	return merged
}

// OpenMembers returns the sorted IDs of the open nodes that have the given boundary.
func (g *Graph) OpenMembers(boundaryID string) []string {
	return slices.Sorted(maps.Keys(g.entry(boundaryID).openMembers))
}

// account moves the indexes from a node's old record, which may be nil, to its new one.
func (g *Graph) account(old, n *api.Node) {
	if old != nil {
		g.count(old, -1)
	}
	g.count(n, 1)

	boundary := g.entry(n.BoundaryID)
	switch {
	case n.Phase.Finished():
		delete(boundary.openMembers, n.ID)
		g.pods.needsMerge = g.pods.needsMerge || n.Type.RunsPod()
	case old == nil:
		if boundary.openMembers == nil {
			boundary.openMembers = map[string]struct{}{}
		}
		boundary.openMembers[n.ID] = struct{}{}
		if n.Type.RunsPod() {
			g.pods.added, g.pods.needsMerge = append(g.pods.added, n.ID), true
		}
	}
	g.moveSums(old, n)
}

func (g *Graph) count(n *api.Node, sign int) {
	open := !n.Phase.Finished()
	body := n.Type.RunsPod() || n.Type == api.TypeSteps || n.Type == api.TypeDAG
	call := n.Type == api.TypeRetry || body && !n.Flag.Retried
	add := func(counter *int, holds bool) {
		if holds {
			*counter += sign
		}
	}
	g.steps.add(n, sign)
	load := &g.entry(n.BoundaryID).load
	waiting := n.AwaitsLock()
	add(&load.Active, body && open && !waiting)
	add(&load.Waiting, waiting)
	add(&load.Calls, call && open)
	add(&load.Failed, call && n.Phase.Unsuccessful())
	add(&g.pods.Open, n.Type.RunsPod() && open && !waiting)
	add(&g.pods.Awaiting, n.AwaitsPod() && !n.StartedAt.IsZero() && !waiting)
	add(&g.pods.Running, n.Type.RunsPod() && n.Phase == api.Running)
}
