package clientedit

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

// Resubmit turns wf into the copy that `argo resubmit` creates, under the given name. It keeps the old annotations and
// most labels. parameter is NAME=VALUE, or empty.
func Resubmit(wf *api.Workflow, name, parameter string, memoized bool, now metav1.Time) error {
	if memoized && !wf.Status.Phase.Unsuccessful() {
		return ErrRefused
	}
	var status api.Status
	if memoized {
		status.Nodes, status.StoredTemplates = memoize(wf, name, now), wf.Status.StoredTemplates
		status.Conditions = []api.Condition{{Type: "Completed", Status: metav1.ConditionFalse}}
	}
	editSpec(&wf.Spec, rawSpec.clearShutdown)
	editSpec(&wf.Spec, rawSpec.clearZeroDeadline)
	editSpec(&wf.Spec, func(s rawSpec) { s.override(parameter) })
	delete(wf.Labels, api.LabelPhase)
	delete(wf.Labels, api.LabelCompleted)
	metav1.SetMetaDataLabel(&wf.ObjectMeta, "workflows.argoproj.io/resubmitted-from-workflow", wf.Name)
	wf.Name, wf.Status = name, status
	return nil
}

// memoize returns wf's nodes as they appear in a memoized copy with the given name.
func memoize(wf *api.Workflow, name string, now metav1.Time) nodeSet {
	old, copies := wf.Status.Nodes, nodeSet{}
	renamed := func(id string) string { return name + strings.TrimPrefix(old[id].Name, wf.Name) }
	newIDs := func(ids ...string) (mapped []string) {
		for _, id := range ids {
			if old[id] != nil {
				mapped = append(mapped, api.NodeID(name, renamed(id)))
			}
		}
		return mapped
	}
	passed := leadingToSuccess(old, nil)
	for id, original := range old {
		if inExitHandler(wf, original) || original.Type == api.TypeSkipped && passed[id] == nil {
			continue
		}
		n := *original
		n.Name = renamed(id)
		n.ID, n.BoundaryID = api.NodeID(name, n.Name), strings.Join(newIDs(n.BoundaryID), "")
		n.Children, n.OutboundNodes = newIDs(n.Children...), newIDs(n.OutboundNodes...)
		n.Phase, n.Message, n.StartedAt, n.FinishedAt = api.Pending, "", now, now
		switch {
		case n.Type == api.TypePod && original.Phase.Unsuccessful():
			n.StartedAt, n.FinishedAt = metav1.Time{}, metav1.Time{}
		case n.Type == api.TypePod:
			n.Type, n.Phase, n.Message = api.TypeSkipped, api.Skipped, "original pod: "+id
		}
		copies[n.ID] = &n
	}
	return copies
}
