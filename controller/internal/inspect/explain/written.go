package explain

import (
	"fmt"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// written finds what a workflow's spec says of its nodes. Where the spec cannot be read, it finds nothing.
type written struct {
	wf   *api.Workflow
	plan *plan.Plan
	// steps has the steps or tasks of each Steps or DAG node that has been asked about, by name.
	steps map[string]map[string]*spec.Step
}

// storedOnly knows no shared template, so that only those which the workflow has stored are found.
func storedOnly(plan.Ref) (*api.WorkflowTemplate, bool) { return nil, false }

func readSpec(wf *api.Workflow) *written {
	w := &written{wf: wf, steps: map[string]map[string]*spec.Step{}}
	// The default settings will do, since a started workflow has its own stored in it.
	if cfg, _, err := config.Parse(nil, config.Settings{}); err == nil {
		w.plan, _, _ = plan.Compile(wf, cfg, storedOnly)
	}
	return w
}

// boundary returns the Steps or DAG node that a node lies in, or nil. Its name is shorter, so that no walk goes in a circle.
func (w *written) boundary(n *api.Node) *api.Node {
	if b := w.wf.Status.Nodes[n.BoundaryID]; b != nil && len(b.Name) < len(n.Name) {
		return b
	}
	return nil
}

// template returns a node's template, or nil.
func (w *written) template(n *api.Node) *plan.Template {
	if w.plan == nil || n == nil {
		return nil
	}
	if n.Template() != "" {
		t, _, _ := w.plan.Resolve(plan.ParseScope(n.TemplateScope), &spec.Step{Template: n.TemplateName, TemplateRef: n.TemplateRef}, storedOnly)
		return t
	}
	boundary := w.boundary(n)
	if enclosing := w.template(boundary); enclosing != nil {
		return w.plan.Inline(enclosing, statustext.MemberOf(boundary.Name, n.Name))
	}
	return nil
}

// step returns the step or task that a node runs, or nil.
func (w *written) step(n *api.Node) *spec.Step {
	boundary := w.boundary(n)
	if boundary == nil || n.Type == api.TypeStepGroup || n.Flag.Hooked {
		return nil
	}
	if w.steps[boundary.ID] == nil {
		w.steps[boundary.ID] = stepsOf(w.template(boundary))
	}
	return w.steps[boundary.ID][statustext.MemberOf(boundary.Name, n.Name)]
}

func stepsOf(t *plan.Template) map[string]*spec.Step {
	byName := map[string]*spec.Step{}
	if t == nil {
		return byName
	}
	for _, group := range t.Steps {
		for i := range group {
			byName[group[i].Name] = &group[i]
		}
	}
	if t.DAG != nil {
		for i := range t.DAG.Tasks {
			byName[t.DAG.Tasks[i].Name] = &t.DAG.Tasks[i].Step
		}
	}
	return byName
}

// excuses reports whether continueOn covers the way in which a node ended.
func (w *written) excuses(n *api.Node) bool {
	if !n.Phase.Unsuccessful() {
		return false
	}
	step := w.step(n)
	if step == nil || step.ContinueOn == nil {
		return false
	}
	return n.Phase == api.Failed && step.ContinueOn.Failed || n.Phase == api.Error && step.ContinueOn.Error
}

// isDeadDaemon reports whether a node is a daemon that failed, and not by the signal with which Argo ends one.
func (w *written) isDeadDaemon(n *api.Node) bool {
	exit, _ := statustext.ParseExit(n.Message)
	if dismissed := (exit.Code == 137 || exit.Code == 143) && exit.Reason != oomKilled; dismissed || !n.Phase.Unsuccessful() {
		return false
	}
	t := w.template(n)
	return t != nil && t.Daemon != nil && *t.Daemon
}

// unstarted returns the names of the steps in a StepGroup that have no node.
func (w *written) unstarted(group *api.Node) (names []string) {
	boundary := w.boundary(group)
	t := w.template(boundary)
	if t == nil {
		return nil
	}
	started := map[string]bool{}
	for _, id := range group.Children {
		if n := w.wf.Status.Nodes[id]; n != nil {
			started[statustext.MemberOf(boundary.Name, n.Name)] = true
		}
	}
	for i, steps := range t.Steps {
		if statustext.GroupName(boundary.Name, i) == group.Name {
			for _, step := range steps {
				names = append(names, step.Name)
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return started[name] })
}

// timeLimit names the field by which a node ran out of time, or is empty. The node's message is the same for most of them.
func (w *written) timeLimit(n *api.Node) string {
	if w.plan == nil || !statustext.SaysOutOfTime(n.Message) {
		return ""
	}
	if limit := w.plan.Spec.ActiveDeadlineSeconds; limit != nil && n.FinishedAt.Unix()-w.wf.Status.StartedAt.Unix() >= *limit {
		return fmt.Sprintf("the workflow's activeDeadlineSeconds of %d ran out", *limit)
	}
	switch t := w.template(n); {
	case t == nil || !n.Type.RunsPod():
	case t.PendingTimeout != "" && statustext.SaysPendingTooLong(n.Message):
		return "its template has a pendingTimeout of " + t.PendingTimeout
	case t.Timeout != "" && t.ActiveDeadlineSeconds != nil:
		return fmt.Sprintf("its template has a timeout of %s, and an activeDeadlineSeconds of %s", t.Timeout, t.ActiveDeadlineSeconds)
	case t.Timeout != "":
		return "its template has a timeout of " + t.Timeout
	case t.ActiveDeadlineSeconds != nil:
		return "its template has an activeDeadlineSeconds of " + t.ActiveDeadlineSeconds.String()
	}
	return ""
}
