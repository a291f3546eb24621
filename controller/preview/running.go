package preview

import (
	"encoding/json"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/checkup"
)

const finishFirst = "let it finish first"

// checkWorkflow lints the spec that an unfinished workflow runs by, and looks for what could not be taken over.
func (r *review) checkWorkflow(o *store.Object) {
	at, doc := checkup.Subject(api.KindWorkflow, o.Namespace, o.Name), store.Decode(o)
	status := doc.Workflow.Status
	r.lint(api.KindWorkflow, o, runningSpec(doc.Workflow))
	if doc.Damage != nil {
		r.add(checkup.Error, at, "it would end in Error, as Oarlock cannot read its "+doc.Damage.Error(), finishFirst)
	}
	if o.Annotations[api.AnnotationFence] != "" && o.Labels[api.LabelShard] != "" {
		return // It is Oarlock's already.
	}
	if status.OffloadNodeStatusVersion != "" {
		r.add(checkup.Warning, at, "its nodes are in the database, and were not checked", "see that no HTTP or plugin step of it is running")
	}
	for _, id := range slices.Sorted(maps.Keys(status.Nodes)) {
		if n := status.Nodes[id]; !n.Phase.Finished() && (n.Type == api.TypeHTTP || n.Type == api.TypePlugin) {
			r.add(checkup.Error, at, "node "+n.DisplayName+" runs in Argo's agent, and would end in Error", finishFirst)
		}
	}
}

// runningSpec returns the spec that a workflow runs by. It prefers the stored copy of a workflowTemplateRef, as the
// original may have changed or gone.
func runningSpec(wf *api.Workflow) json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(wf.Status.StoredWorkflowTemplateSpec, &fields) != nil || fields == nil {
		return wf.Spec
	}
	delete(fields, "workflowTemplateRef")
	spec, _ := json.Marshal(fields) // They have been parsed.
	return spec
}
