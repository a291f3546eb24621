package preview

import (
	"encoding/json"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/migrate/takeover"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/checkup"
)

// checkWorkflow lints the spec that an unfinished workflow runs by, and looks for what could not be taken over.
func (r *review) checkWorkflow(o *store.Object) {
	at, doc := checkup.Subject(api.KindWorkflow, o.Namespace, o.Name), store.Decode(o)
	status := doc.Workflow.Status
	r.lint(api.KindWorkflow, o, runningSpec(doc.Workflow))
	if o.Annotations[api.AnnotationFence] != "" && o.Labels[api.LabelShard] != "" && doc.Damage == nil {
		return // It is Oarlock's already.
	}
	if status.OffloadNodeStatusVersion != "" {
		r.add(checkup.Warning, at, "its nodes are in the database, and were not checked", "see that no HTTP or plugin step of it is running")
	}
	for _, cause := range takeover.Obstacles(doc) {
		r.add(checkup.Error, at, cause, "let it finish first")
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
