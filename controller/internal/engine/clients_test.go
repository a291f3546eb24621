package engine_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

// This file makes the writes that Argo's and Kubeflow Pipelines' clients make.

// patchSpec sets a field of the spec, or removes it if the value is nil.
func (w *world) patchSpec(field string, value any) *world {
	w.edit(func(wf *api.Workflow) {
		var fields map[string]any
		if err := json.Unmarshal(wf.Spec, &fields); err != nil {
			w.t.Fatal(err)
		}
		if fields[field] = value; value == nil {
			delete(fields, field)
		}
		wf.Spec = encode(w.t, fields)
	})
	return w
}

// resume lifts spec.suspend and finishes every Suspend node with its defaults.
func (w *world) resume() *world {
	w.patchSpec("suspend", nil).edit(func(wf *api.Workflow) {
		for _, n := range wf.Status.Nodes {
			if n.Type != api.TypeSuspend || n.Phase != api.Running {
				continue
			}
			n.Phase, n.FinishedAt = api.Succeeded, stored(w.now)
			for i := 0; n.Outputs != nil && i < len(n.Outputs.Parameters); i++ {
				output := &n.Outputs.Parameters[i]
				output.Value, output.ValueFrom = output.ValueFrom.Default, nil
			}
		}
	})
	return w
}

// reopenWith is what every kind of retry has in common.
func (w *world) reopenWith(change func(*api.Workflow)) *world {
	w.patchSpec("shutdown", nil).patchSpec("activeDeadlineSeconds", nil).edit(func(wf *api.Workflow) {
		delete(wf.Labels, api.LabelCompleted)
		wf.Status.Message, wf.Status.FinishedAt = "", metav1.Time{}
		maps.DeleteFunc(wf.Status.Nodes, func(_ string, n *api.Node) bool { return strings.HasPrefix(n.Name, wf.Name+".onExit") })
		change(wf)
	})
	return w
}

func pruneEdges(wf *api.Workflow) {
	missing := func(id string) bool { return wf.Status.Nodes[id] == nil }
	for _, n := range wf.Status.Nodes {
		n.Children, n.OutboundNodes = slices.DeleteFunc(n.Children, missing), slices.DeleteFunc(n.OutboundNodes, missing)
	}
}

func leadsToSuccess(wf *api.Workflow, n *api.Node) bool {
	for id := range downstream(wf, n) {
		if wf.Status.Nodes[id].Phase == api.Succeeded {
			return true
		}
	}
	return false
}

// argoRetry removes the failed pods and the selected nodes with all that follows them,
// and reopens the groups on one path from each to the root.
func (w *world) argoRetry(selected ...string) *world {
	var chosen []string
	for _, name := range selected {
		chosen = append(chosen, w.node(name).ID)
	}
	return w.reopenWith(func(wf *api.Workflow) {
		nodes, parents := wf.Status.Nodes, map[string]*api.Node{}
		for _, id := range slices.Sorted(maps.Keys(nodes)) {
			for _, child := range nodes[id].Children {
				parents[child] = nodes[id]
			}
		}
		for id, n := range nodes {
			whole := n
			if parent := parents[id]; n.Flag.Retried && parent != nil {
				whole = parent
			}
			if n.Type == api.TypePod && n.Phase.Unsuccessful() && !leadsToSuccess(wf, whole) {
				chosen = append(chosen, id)
			}
		}
		doomed := map[string]bool{}
		for _, id := range chosen {
			doomed[id] = true
			maps.Copy(doomed, downstream(wf, nodes[id]))
			w.resetPath(nodes[id], parents)
		}
		maps.DeleteFunc(nodes, func(id string, _ *api.Node) bool { return doomed[id] })
		pruneEdges(wf)
		wf.Status.Phase, wf.Status.StartedAt, wf.Status.PersistentVolumeClaims = "", stored(w.now), nil
	})
}

// resetPath reopens the first group above a node, even one that only precedes it, and what encloses that.
func (w *world) resetPath(n *api.Node, parents map[string]*api.Node) {
	is := func(n *api.Node, types ...api.NodeType) bool { return n != nil && slices.Contains(types, n.Type) }
	reset := func(n *api.Node) {
		n.Phase, n.Message, n.StartedAt, n.FinishedAt = api.Running, "", stored(w.now), metav1.Time{}
	}
	for ; n != nil && !is(n, api.TypeSteps, api.TypeDAG, api.TypeStepGroup, api.TypeTaskGroup); n = parents[n.ID] {
		if n.Type == api.TypeRetry && n.Phase.Unsuccessful() {
			reset(n)
		}
	}
	for n != nil {
		if reset(n); is(parents[n.ID], api.TypeRetry) {
			n = parents[n.ID]
			reset(n)
		}
		if parent := parents[n.ID]; is(parent, api.TypeStepGroup, api.TypeTaskGroup) {
			reset(parent)
		}
		for boundary := n.BoundaryID; n != nil && n.ID != boundary; {
			n = parents[n.ID]
		}
	}
}

// kfpRetry keeps what succeeded, reopens failed DAGs and removes all else.
func (w *world) kfpRetry() *world {
	return w.reopenWith(func(wf *api.Workflow) {
		for id, n := range wf.Status.Nodes {
			switch {
			case n.Phase == api.Succeeded, n.Phase == api.Skipped:
			case n.Type == api.TypeDAG:
				n.Phase, n.Message, n.FinishedAt = api.Running, "", metav1.Time{}
			default:
				delete(wf.Status.Nodes, id)
			}
		}
		pruneEdges(wf)
		wf.Status.Phase = api.Running
		metav1.SetMetaDataLabel(&wf.ObjectMeta, "pipeline/runid", "run")
	})
}

// resubmitMemoized keeps the workflow's name, which a real resubmit changes along with every ID.
func (w *world) resubmitMemoized() *world {
	return w.reopenWith(func(wf *api.Workflow) {
		old := decode(w.t, encode(w.t, wf))
		for id, n := range wf.Status.Nodes {
			n.StartedAt, n.FinishedAt = stored(w.now), stored(w.now)
			switch {
			case n.Type == api.TypePod && n.Phase.Unsuccessful():
				n.Phase, n.Message, n.StartedAt, n.FinishedAt = api.Pending, "", metav1.Time{}, metav1.Time{}
			case n.Type == api.TypePod:
				n.Type, n.Phase, n.Message = api.TypeSkipped, api.Skipped, "original pod: "+id
			case n.Type == api.TypeSkipped && !leadsToSuccess(old, n):
				delete(wf.Status.Nodes, id)
			default:
				n.Phase, n.Message = api.Pending, ""
			}
		}
		wf.UID += "-again"
		wf.Status = api.Status{Nodes: wf.Status.Nodes, StoredTemplates: wf.Status.StoredTemplates}
	})
}
