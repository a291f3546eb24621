package status

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
)

const (
	// conditionOversize holds the cause while a workflow that has outgrown what can be stored winds down.
	conditionOversize = "Oversize"
	// maxMetricsError is the length at which api.ConditionMetricsError takes no more causes.
	maxMetricsError = 1024
	// maxPendingWarnings is more than a condition's message can hold.
	maxPendingWarnings = 100
)

func ofType(kind string) func(api.Condition) bool {
	return func(c api.Condition) bool { return c.Type == kind }
}

// condition returns the workflow's condition of a type, or a zero one.
func (w *Writer) condition(kind string) api.Condition {
	if i := slices.IndexFunc(w.wf.Status.Conditions, ofType(kind)); i >= 0 {
		return w.wf.Status.Conditions[i]
	}
	return api.Condition{}
}

// setCondition replaces the condition of the same type, or else adds it.
func (w *Writer) setCondition(condition api.Condition) {
	i := slices.IndexFunc(w.wf.Status.Conditions, ofType(condition.Type))
	if i < 0 {
		w.addCondition(condition)
		return
	}
	w.Update(func(wf *api.Workflow) {
		wf.Status.Conditions = slices.Replace(slices.Clone(wf.Status.Conditions), i, i+1, condition)
	})
}

func (w *Writer) addCondition(condition api.Condition) {
	w.Update(func(wf *api.Workflow) { wf.Status.Conditions = append(slices.Clip(wf.Status.Conditions), condition) })
}

func (w *Writer) removeCondition(kind string) {
	if slices.ContainsFunc(w.wf.Status.Conditions, ofType(kind)) {
		w.Update(func(wf *api.Workflow) {
			wf.Status.Conditions = slices.DeleteFunc(slices.Clone(wf.Status.Conditions), ofType(kind))
		})
	}
}

// MarkOversize records that the workflow has outgrown what can be stored. Package interrupt says what follows.
func (w *Writer) MarkOversize(cause string) {
	w.addCondition(api.Condition{Type: conditionOversize, Status: metav1.ConditionTrue, Message: cause})
}

// Oversize returns the cause that was given to MarkOversize, or "".
func (w *Writer) Oversize() string { return w.condition(conditionOversize).Message }

// ClearOversize undoes MarkOversize.
func (w *Writer) ClearOversize() { w.removeCondition(conditionOversize) }

// RefuseMetric shows in a condition why a metric was not recorded.
func (w *Writer) RefuseMetric(name string, cause error) {
	message := fmt.Sprintf("metric '%.100s': %.300s", name, cause)
	switch shown := w.condition(api.ConditionMetricsError); {
	case shown.Type == "":
		w.addCondition(api.Condition{Type: api.ConditionMetricsError, Status: metav1.ConditionTrue, Message: message})
	case len(shown.Message) < maxMetricsError && !strings.Contains(shown.Message, message):
		shown.Message += ", " + message
		w.setCondition(shown)
	}
}

// NoteWarnings keeps the warnings of a pod for ShowWarnings. Each item of a loop repeats them.
func (w *Writer) NoteWarnings(warnings []string) {
	for _, warning := range warnings {
		if len(w.warnings) < maxPendingWarnings && !slices.Contains(w.warnings, warning) {
			w.warnings = append(w.warnings, warning)
		}
	}
}

// ShowWarnings adds the plan's and the pods' new warnings to the SpecWarning condition, and announces them. It is for a
// decision that is committed anyway, so that a warning costs no write.
func (w *Writer) ShowWarnings(p *plan.Plan) {
	shown := w.condition(api.ConditionSpecWarning).Message
	warnings := plan.AddWarnings(shown, append(p.TakeWarnings(), w.warnings...))
	w.warnings = nil
	if warnings != shown {
		w.removeCondition(api.ConditionSpecWarning)
		w.addCondition(api.Condition{Type: api.ConditionSpecWarning, Status: metav1.ConditionTrue, Message: warnings})
		w.announce(corev1.EventTypeWarning, api.ConditionSpecWarning, warnings)
	}
}
