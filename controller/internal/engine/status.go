package engine

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

// setPhase sets the workflow's phase, and the labels that mirror it.
func (p *pass) setPhase(phase api.Phase) {
	if p.wf.Status.Phase != phase {
		p.wf.Status.Phase, p.out.Changed = phase, true
	}
	completed := "false"
	if phase.Finished() {
		completed = "true"
	}
	p.setKey(&p.wf.Labels, api.LabelPhase, string(phase))
	p.setKey(&p.wf.Labels, api.LabelCompleted, completed)
}

// setKey sets a label or annotation. It replaces the map, which a cached object may share.
func (p *pass) setKey(m *map[string]string, key, value string) {
	if old, ok := (*m)[key]; ok && old == value {
		return
	}
	next := map[string]string{}
	maps.Copy(next, *m)
	next[key] = value
	*m, p.out.Changed = next, true
}

// showCause keeps the message of an unfinished workflow at the cause of its wait. A
// Decide that asks for something may yet run into the same cause, so it changes nothing.
func (p *pass) showCause() {
	if len(p.out.Needs) == 0 && len(p.out.Start) == 0 && p.wf.Status.Message != p.cause {
		p.wf.Status.Message, p.out.Changed = p.cause, true
	}
}

// summarize sets the parts of the status that follow from the nodes.
func (p *pass) summarize() {
	status := &p.wf.Status
	status.Progress, status.ResourcesDuration = p.graph.Totals()
	if p.graph.Len() > 0 {
		p.setCondition(api.ConditionPodRunning, p.graph.Pods().Running > 0)
	}
	if p.finished() {
		p.setCondition(api.ConditionCompleted, true)
	}
}

func (p *pass) setCondition(kind string, holds bool) {
	condition := api.Condition{Type: kind, Status: metav1.ConditionFalse}
	if holds {
		condition.Status = metav1.ConditionTrue
	}
	conditions := slices.Clone(p.wf.Status.Conditions)
	if i := slices.IndexFunc(conditions, func(c api.Condition) bool { return c.Type == kind }); i >= 0 {
		conditions[i] = condition
	} else {
		conditions = append(conditions, condition)
	}
	p.wf.Status.Conditions = conditions
}
