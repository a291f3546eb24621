package engine

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
)

// labelKubeflowRun is on every workflow that Kubeflow Pipelines runs.
const labelKubeflowRun = "pipeline/runid"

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
		return n != nil && n.Phase == api.Succeeded && !leaf(n) && reopened[n.ID] == nil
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
