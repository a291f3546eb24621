package replay

import (
	"encoding/json"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// written finds how the nodes of a run, or of its record, are written in the spec.
type written struct {
	// plan is nil if the workflow is not valid.
	plan    *plan.Plan
	library plan.Library
	// byID has the nodes of both the run and the record.
	byID  map[string]*api.Node
	texts map[*plan.Template]string
}

// written is for a run that has been played. It compiles the workflow only once.
func (r *run) written() *written {
	if r.compiled == nil {
		r.compiled = writtenOf(r)
	}
	return r.compiled
}

func writtenOf(r *run) *written {
	w := &written{byID: map[string]*api.Node{}, texts: map[*plan.Template]string{}}
	// A copy, since the run's own objects note what is asked of them.
	objects := objects{original: r.original, present: r.present}
	w.library = func(ref plan.Ref) (*api.WorkflowTemplate, bool) {
		return objects.Template(r.workflow.Namespace, ref), true
	}
	w.plan, _, _ = plan.Compile(r.workflow.Workflow, r.cfg, w.library)
	for _, wf := range []*api.Workflow{r.record, r.workflow.Workflow} {
		for id, n := range wf.Status.Nodes {
			w.byID[id] = n
		}
	}
	return w
}

// maxNesting ends the search in a record whose boundaries form a cycle.
const maxNesting = 100

// templateOf returns nil if the node, which may be nil, has no template that can be found.
func (w *written) templateOf(n *api.Node, depth int) *plan.Template {
	switch {
	case w.plan == nil || n == nil || depth > maxNesting:
		return nil
	case n.Template() != "":
		t, _, _ := w.plan.Resolve(plan.ParseScope(n.TemplateScope), &spec.Step{Template: n.TemplateName, TemplateRef: n.TemplateRef}, w.library)
		return t
	}
	boundary := w.byID[n.BoundaryID]
	if enclosing := w.templateOf(boundary, depth+1); enclosing != nil {
		return w.plan.Inline(enclosing, statustext.MemberOf(boundary.Name, n.Name))
	}
	return nil
}

// stepOf returns the step or task that a node runs. It is empty if there is none, as for a nil node.
func (w *written) stepOf(n *api.Node) *spec.Step {
	if n == nil {
		return &spec.Step{}
	}
	boundary := w.byID[n.BoundaryID]
	t := w.templateOf(boundary, 0)
	if t == nil {
		return &spec.Step{}
	}
	steps := slices.Concat(t.Steps...)
	if t.DAG != nil {
		for _, task := range t.DAG.Tasks {
			steps = append(steps, task.Step)
		}
	}
	name := statustext.MemberOf(boundary.Name, n.Name)
	if i := slices.IndexFunc(steps, func(s spec.Step) bool { return s.Name == name }); i >= 0 {
		return &steps[i]
	}
	return &spec.Step{}
}

// textOf returns, as JSON, all that goes into a node's pod: its template, and the workflow's own fields.
func (w *written) textOf(n *api.Node) string {
	t := w.templateOf(n, 0)
	if _, known := w.texts[t]; !known && t != nil {
		text, _ := json.Marshal([]any{t.Template, w.plan.Spec}) // Both were JSON.
		w.texts[t] = string(text)
	}
	return w.texts[t]
}

// isDaemon reports whether a node, which may be nil, is that of a daemon's pod.
func (w *written) isDaemon(n *api.Node) bool {
	t := w.templateOf(n, 0)
	return t != nil && t.Daemon != nil && *t.Daemon
}
