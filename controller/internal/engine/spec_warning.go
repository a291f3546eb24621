package engine

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
)

// maxPendingWarnings is more than a condition's message can hold.
const maxPendingWarnings = 100

// noteWarnings keeps the warnings of a pod, which each item of a loop repeats.
func (r *Run) noteWarnings(warnings []string) {
	for _, warning := range warnings {
		if len(r.warnings) < maxPendingWarnings && !slices.Contains(r.warnings, warning) {
			r.warnings = append(r.warnings, warning)
		}
	}
}

// showWarnings adds new warnings to the SpecWarning condition, and announces them. It waits for a decision
// that writes the workflow anyway, so that a warning costs no write.
func (r *Run) showWarnings(out *Decision) {
	if r.plan == nil || !out.Changed {
		return
	}
	warnings := append(r.plan.TakeWarnings(), r.warnings...)
	r.warnings = nil
	isWarning := func(c api.Condition) bool { return c.Type == api.ConditionSpecWarning }
	var shown string
	if i := slices.IndexFunc(r.wf.Status.Conditions, isWarning); i >= 0 {
		shown = r.wf.Status.Conditions[i].Message
	}
	message := plan.AddWarnings(shown, warnings)
	if message == shown {
		return
	}
	condition := api.Condition{Type: api.ConditionSpecWarning, Status: metav1.ConditionTrue, Message: message}
	r.wf.Status.Conditions = append(slices.DeleteFunc(slices.Clone(r.wf.Status.Conditions), isWarning), condition)
	if r.cfg.WorkflowEvents.Enabled {
		out.Events = append(out.Events, Event{Type: corev1.EventTypeWarning, Reason: api.ConditionSpecWarning, Message: message})
	}
}
