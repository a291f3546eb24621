package invariants

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
)

// Faults returns every broken promise seen so far.
func (c *Checker) Faults() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	type node struct {
		workflow types.UID
		name     string
	}
	runs := map[node]int{}
	for _, p := range c.pods {
		if !p.Started.IsZero() && len(p.OwnerReferences) > 0 && p.Annotations[api.AnnotationNodeName] != "" {
			runs[node{p.OwnerReferences[0].UID, p.Annotations[api.AnnotationNodeName]}]++
		}
	}
	faults := slices.Clone(c.faults)
	for n, count := range runs {
		if wf := c.workflows[n.workflow]; wf != nil && count > 1+wf.retries {
			faults = append(faults, fmt.Sprintf("node %s ran %d pods over %d retries of its workflow", n.name, count, wf.retries))
		}
	}
	return faults
}

// retried reports whether a write was a client's retry. Every client removes the completed label then, and the controller
// never does.
func retried(before, after *api.Workflow) bool {
	return before.Status.Phase.Finished() && after.Labels[api.LabelCompleted] == ""
}

// replaced reports whether a write was a `kubectl replace` with the manifest. A commit always leaves a stamp or a phase.
func replaced(after *api.Workflow) bool {
	return after.Status.Phase == "" && len(after.Status.Nodes) == 0 && after.Annotations[api.AnnotationFence] == ""
}

// Broken returns the promises that a workflow breaks in going from one version to the next.
func Broken(before, after *api.Workflow) []string { return (&Workflow{Workflow: before}).check(after) }

// check returns the promises that the workflow's next version breaks.
func (w *Workflow) check(next *api.Workflow) (faults []string) {
	switch {
	case retried(w.Workflow, next), replaced(next):
		return nil
	case w.Status.Phase.Finished() && next.Status.ArtifactGCStatus != nil && sameButForDeletions(w.Status, next.Status):
		return nil
	case w.Status.Phase.Finished() && !reflect.DeepEqual(w.Status, next.Status):
		return []string{fmt.Sprintf("the finished status changed from\n%s to\n%s", show(w.Status), show(next.Status))}
	case next.Status.OffloadNodeStatusVersion != "":
		return nil // Its nodes are in the database.
	}
	for id, before := range w.Status.Nodes {
		after := next.Status.Nodes[id]
		if after != nil && after.Type != api.TypePod && runByArgo(next) {
			// Argo's controller keeps adding the resources of later nodes to a finished node's total.
			summed := *after
			summed.ResourcesDuration, after = before.ResourcesDuration, &summed
		}
		if before.Phase.Finished() && !sameResult(before, after) && !w.mayRewind(before, after, next) {
			faults = append(faults, fmt.Sprintf("a finished node changed from\n%s to\n%s", show(before), show(after)))
		}
	}
	for _, n := range next.Status.Nodes {
		if next.Status.Phase.Finished() && !n.Phase.Finished() {
			faults = append(faults, fmt.Sprintf("it finished with node %s still %s", n.Name, n.Phase))
		}
	}
	return faults
}

// sameButForDeletions compares two statuses, ignoring what artifact GC may add to a finished one.
func sameButForDeletions(before, after api.Status) bool {
	bare := func(s api.Status) string {
		s.ArtifactGCStatus, s.OffloadNodeStatusVersion = nil, ""
		s.Conditions = slices.DeleteFunc(slices.Clone(s.Conditions), func(c api.Condition) bool { return c.Type == api.ConditionArtifactGCError })
		return strings.ReplaceAll(string(show(s)), `,"deleted":true`, "")
	}
	return bare(before) == bare(after)
}

// runByArgo reports whether no replica has written a workflow, or it has been handed back.
func runByArgo(wf *api.Workflow) bool { return wf.Annotations[api.AnnotationReplica] == "" }

// mayRewind reports whether a change to a finished node is the one that is allowed. The first commit after a retry or a
// memoized resubmit reopens daemons and the nodes around them. It also removes the nodes that must be decided again, and the
// edges to them.
func (w *Workflow) mayRewind(before, after *api.Node, next *api.Workflow) bool {
	if _, resuming := w.Annotations[api.AnnotationFinished]; !resuming {
		return false
	}
	standIn := before.Name == w.Name && before.Type == api.TypeSkipped && before.Phase.Unsuccessful() && len(before.Children) > 0
	if mayRunAgain(before) || standIn {
		return true
	}
	// A client of Argo 3.4 or 3.5 does not reopen the templates around the step that it restarts, so the controller must.
	if retriedByOldArgo(w.Workflow) && after != nil && before.Phase == api.Succeeded &&
		(before.Type == api.TypeSteps || before.Type == api.TypeDAG) {
		return true
	}
	pruned := *before
	pruned.Children = slices.DeleteFunc(slices.Clone(before.Children), func(id string) bool {
		child := w.Status.Nodes[id]
		return child == nil || !child.Phase.Finished() || child.Phase == api.Omitted || mayRunAgain(child) && next.Status.Nodes[id] == nil
	})
	return sameResult(&pruned, after)
}

func mayRunAgain(n *api.Node) bool {
	around := []api.NodeType{api.TypeStepGroup, api.TypeTaskGroup, api.TypeRetry, api.TypeContainer}
	return n.PodIP != "" || slices.Contains(around, n.Type) || n.Phase == api.Omitted
}

// retriedByOldArgo reports whether a retry kept the phase and renewed the start time, as Argo 3.4 and 3.5 do. A very short
// run of Kubeflow Pipelines can look the same. No test retries one with such a client, so those runs are excluded.
func retriedByOldArgo(wf *api.Workflow) bool {
	return wf.Status.Phase != "" && wf.Labels["pipeline/runid"] == "" && !wf.Status.StartedAt.Time.Before(api.EndingOf(&wf.ObjectMeta).At)
}

// sameResult compares two versions of a node. Later nodes may add edges to it, and so change its progress.
func sameResult(before, after *api.Node) bool {
	if after == nil || slices.ContainsFunc(before.Children, func(id string) bool { return !slices.Contains(after.Children, id) }) {
		return false
	}
	masked := *after
	masked.Children, masked.Progress = before.Children, before.Progress
	if before.Flag == (api.NodeFlag{}) || after.Flag == (api.NodeFlag{}) {
		masked.Flag = before.Flag // Argo 3.4 drops the flags, and Oarlock restores them.
	}
	return reflect.DeepEqual(before, &masked)
}

func show(v any) []byte {
	data, _ := json.Marshal(v)
	return data
}
