// Package resume turns the nodes that a client's retry or resubmit has left into a graph that can run on. It is the only
// time that finished nodes change.
//
// For example, take a DAG in which the daemon "db" served "a", which failed, so that "b" was omitted. The client removes
// "a" and reopens the DAG. [Rewind] removes "b" too, so that it is decided again, reopens "db", since "a" will need its
// address, and drops the DAG's inputs, so that they are bound to the new parameters.
package resume

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// labelKubeflowRun is on every workflow that Kubeflow Pipelines runs.
const labelKubeflowRun = "pipeline/runid"

// Needed reports whether a client has reopened the workflow, or copied a finished one.
func Needed(wf *api.Workflow) bool {
	_, marked := wf.Annotations[api.AnnotationFinished]
	return marked || wf.Status.Phase == "" && len(wf.Status.Nodes) > 0
}

// Rewind changes the graph, and only reads the workflow, whose status must still be as the client left it.
func Rewind(g *graph.Graph, p *plan.Plan, wf *api.Workflow) {
	if retriedByOldArgo(wf) {
		reopenAroundRestarts(g, wf.Name)
	}
	g.Rewind(nil, undecided(g, wf.Name))

	var reopened []*api.Node
	for _, n := range g.All() {
		cutShort := n.Type == api.TypeTaskGroup && statustext.FailFast.Is(n.Message) && willRun(g, n.BoundaryID)
		if cutShort || !n.Phase.Finished() && !graph.IsLeaf(n) {
			reopened = append(reopened, reopen(n))
		}
	}
	g.Rewind(reopened, nil)
	g.Rewind(daemons{graph: g, plan: p, root: wf.Name}.needed())
}

// LinkStrays joins to the graph whatever a client's retry cut loose and the run never came back to. It is for the end
// of the workflow, since `argo retry` refuses one that has a node with no parent.
func LinkStrays(g *graph.Graph, root string, phase api.Phase, message string, at metav1.Time) {
	for _, n := range g.All() {
		if g.HasParent(n.ID) || n.Name == root || n.Name == statustext.ExitHookName(root) {
			continue
		}
		if g.Get(root) == nil {
			// The run ended before it made the root again. The next retry removes this stand-in.
			g.Add(api.Node{
				Name: root, DisplayName: root, Type: api.TypeSkipped, Phase: phase, Message: message, StartedAt: at, FinishedAt: at,
			}, nil)
		}
		if parent := cmp.Or(g.Get(n.BoundaryID), g.Get(root)); parent != nil && parent.ID != n.ID {
			g.Link(n.ID, []string{parent.ID})
		}
	}
}

func standsInForRoot(n *api.Node, root string) bool {
	return n.Name == root && n.Type == api.TypeSkipped && n.Phase.Unsuccessful() && len(n.Children) > 0
}

// willRun reports whether the node with this ID is open, or has been removed to be made again.
func willRun(g *graph.Graph, id string) bool {
	n := g.Get(id)
	return n == nil || !n.Phase.Finished()
}

// undecided returns the nodes to be made anew: those that a memoized resubmit has reset
// to Pending, those that an old client has reset in place, the containers of a removed pod,
// a stand-in for the root, and tasks omitted on account of one that now runs again.
func undecided(g *graph.Graph, root string) []string {
	var ids []string
	var reopened []*api.Node
	for _, n := range g.All() {
		switch {
		case n.Type == api.TypeContainer && g.Get(n.BoundaryID) == nil, standsInForRoot(n, root):
			ids = append(ids, n.ID)
		case n.Phase.Finished():
		case n.Type == api.TypeSuspend, n.Type == api.TypeHTTP, n.Type == api.TypePlugin:
			ids = append(ids, n.ID)
		case n.Type == api.TypeSkipped, graph.IsLeaf(n) && (n.StartedAt.IsZero() || !n.FinishedAt.IsZero()):
			ids = append(ids, n.ID)
		default:
			reopened = append(reopened, n)
		}
	}
	seen := map[string]bool{}
	for ; len(reopened) > 0; reopened = reopened[1:] {
		for child := range g.Children(reopened[0]) {
			if child.Phase == api.Omitted && !seen[child.ID] {
				seen[child.ID] = true
				ids, reopened = append(ids, child.ID), append(reopened, child)
			}
		}
	}
	return ids
}

// reopen returns a node as it was before it had results. Its inputs are dropped, to be
// bound again when its turn comes: a parameter or a daemon's address may have changed.
func reopen(old *api.Node) *api.Node {
	n := *old
	n.Phase, n.Message, n.FinishedAt, n.Daemoned, n.PodIP = api.Running, "", metav1.Time{}, false, ""
	n.Inputs, n.Outputs, n.OutboundNodes, n.ResourcesDuration, n.Memoization = nil, nil, nil, nil, nil
	return &n
}

// retriedByOldArgo reports whether a retry was made by a client of Argo 3.4 or 3.5. Later ones clear
// the phase, and Kubeflow Pipelines keeps the start time.
func retriedByOldArgo(wf *api.Workflow) bool {
	if wf.Status.Phase == "" {
		return false
	}
	started, ended := wf.Status.StartedAt.Time, api.EndingOf(&wf.ObjectMeta).At
	if started.Equal(ended) {
		// Times are whole seconds, so this may be a prompt retry or the start of a brief run.
		return wf.Labels[labelKubeflowRun] == ""
	}
	return started.After(ended)
}

// reopenAroundRestarts completes what such a client does for --restart-successful. It removes the chosen steps and all
// that follows them, and reopens the Steps and DAG nodes around them. But it leaves the root, groups and Retry nodes finished.
// One that is reopened here with nothing to do just ends again.
func reopenAroundRestarts(g *graph.Graph, rootID string) {
	reopened := map[string]*api.Node{}
	mayReopen := func(n *api.Node) bool {
		return n != nil && n.Phase == api.Succeeded && !graph.IsLeaf(n) && reopened[n.ID] == nil
	}
	if root := g.Get(rootID); mayReopen(root) {
		reopened[rootID] = reopen(root)
	}
	for _, n := range g.Open() {
		for owner := range g.Owners(n) {
			if !mayReopen(owner) {
				break
			}
			reopened[owner.ID] = reopen(owner)
		}
	}
	var all []*api.Node
	for _, n := range g.All() {
		boundary := g.Get(n.BoundaryID)
		inOpen := boundary != nil && (!boundary.Phase.Finished() || reopened[boundary.ID] != nil)
		if reopened[n.ID] != nil || inOpen && mayReopen(n) && mayLackSteps(g, n) {
			all = append(all, reopen(n))
		}
	}
	g.Rewind(all, nil)
}

// mayLackSteps reports whether a node is a group that nothing follows, and so one from which a step may have been removed.
func mayLackSteps(g *graph.Graph, group *api.Node) bool {
	if group.Type != api.TypeStepGroup && group.Type != api.TypeTaskGroup {
		return false
	}
	for _, id := range g.Outbound(slices.Collect(g.Children(group))) {
		for next := range g.Children(g.Get(id)) {
			if !next.Flag.Hooked {
				return false
			}
		}
	}
	return true
}
