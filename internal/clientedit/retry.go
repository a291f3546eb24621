package clientedit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

// Retry edits wf as `argo retry` does, and returns the nodes that it dropped. A selector, which may be empty, implies
// --restart-successful. parameter is NAME=VALUE, or empty.
func Retry(wf *api.Workflow, selector, parameter string, now metav1.Time) (map[string]*api.Node, error) {
	if phase := wf.Status.Phase; !phase.Unsuccessful() && (phase != api.Succeeded || selector == "") {
		return nil, ErrRefused
	}
	parent, err := parents(wf)
	if err != nil {
		return nil, err
	}
	again, err := toRunAgain(wf, parent, selector)
	if err != nil {
		return nil, err
	}

	nodes, dropped, reopened := wf.Status.Nodes, downstream(wf.Status.Nodes, again), nodeSet{}
	for id, n := range again {
		if dropped[id] == nil && !inExitHandler(wf, n) {
			enclose(nodes, parent, n, reopened)
		}
	}
	maps.Copy(dropped, again)
	for id, n := range nodes {
		if inExitHandler(wf, n) {
			dropped[id] = n
		}
	}
	for _, n := range reopened {
		reopenNode(n)
		n.StartedAt = now
		if parameter != "" && isLoopOrGroup(n) {
			maps.Copy(dropped, downstream(nodes, nodeSet{n.ID: n}))
		}
	}
	drop(wf, dropped)

	reopenWorkflow(wf, "")
	wf.Status.StartedAt, wf.Status.PersistentVolumeClaims = now, nil
	var own rawSpec
	editSpec(&wf.Spec, func(s rawSpec) { s.clearShutdown(); s.override(parameter); own = s })
	editSpec(&wf.Status.StoredWorkflowTemplateSpec, func(s rawSpec) {
		s.clearShutdown()
		if parameter != "" {
			s.takeParameters(own)
		}
	})
	return dropped, nil
}

// toRunAgain returns the selected nodes, and the failed pods that no later success has made up for.
func toRunAgain(wf *api.Workflow, parent nodeSet, selector string) (nodeSet, error) {
	selected := nodeSet{}
	if selector != "" {
		matches, err := selectNodes(wf, selector)
		if err != nil {
			return nil, err
		}
		for _, n := range matches {
			selected[n.ID] = n
		}
	}
	again, madeUpFor := maps.Clone(selected), leadingToSuccess(wf.Status.Nodes, selected)
	for id, n := range wf.Status.Nodes {
		if !n.Phase.Unsuccessful() || !n.Type.RunsPod() && n.Type != api.TypeContainer {
			continue
		}
		judged := n
		if n.Flag.Retried {
			judged = parent[id]
		}
		if judged != nil && madeUpFor[judged.ID] != nil {
			continue
		}
		if n.Type == api.TypeContainer {
			n = wf.Status.Nodes[n.BoundaryID]
		}
		again[n.ID] = n
	}
	return again, nil
}

func isLoopOrGroup(n *api.Node) bool {
	return n != nil && (n.Type == api.TypeStepGroup || n.Type == api.TypeTaskGroup)
}

// enclose adds to reopened the nodes that must run again for n to be reached. It follows parent edges up to the first
// grouping node, and boundary IDs from there.
func enclose(nodes, parent nodeSet, n *api.Node, reopened nodeSet) {
	groups := []api.NodeType{api.TypeSteps, api.TypeDAG, api.TypeStepGroup, api.TypeTaskGroup}
	for n != nil {
		for ; n != nil && !slices.Contains(groups, n.Type); n = parent[n.ID] {
			if n.Type == api.TypeRetry && n.Phase.Unsuccessful() {
				reopened[n.ID] = n
			}
		}
		var outermost *api.Node
		for ; n != nil; n = nodes[n.BoundaryID] {
			reopened[n.ID] = n
			if up := parent[n.ID]; up != nil && up.Type == api.TypeRetry {
				reopened[up.ID], n = up, up
			}
			if up := parent[n.ID]; isLoopOrGroup(up) {
				reopened[up.ID] = up
			}
			outermost = n
		}
		if outermost != nil {
			n = parent[outermost.ID]
		}
	}
}

// LabelKFPRun marks a workflow that is a run of KFP's.
const LabelKFPRun = "pipeline/runid"

// KFPRetry edits wf as KFP does, and returns the nodes that it dropped.
func KFPRetry(wf *api.Workflow) (map[string]*api.Node, error) {
	if !wf.Status.Phase.Unsuccessful() {
		return nil, ErrRefused
	}
	dropped := nodeSet{}
	for id, n := range wf.Status.Nodes {
		switch {
		case !n.Phase.Finished():
			return nil, fmt.Errorf("KFP cannot retry a workflow whose node %s is %s", n.Name, cmp.Or(n.Phase, "without a phase"))
		case inExitHandler(wf, n):
			dropped[id] = n
		case n.Phase == api.Succeeded || n.Phase == api.Skipped:
		case n.Type == api.TypeDAG:
			reopenNode(n)
		default:
			dropped[id] = n
		}
	}
	drop(wf, dropped)
	reopenWorkflow(wf, api.Running)
	wf.Labels[api.LabelPhase] = string(api.Running)
	// KFP retries only its own runs, which have had this label from the start.
	wf.Labels[LabelKFPRun] = cmp.Or(wf.Labels[LabelKFPRun], "run")
	return dropped, nil
}
