// Package status writes all of a workflow but its nodes: phase, message, conditions, global outputs, labels and
// annotations. It also makes the Kubernetes Events that announce them.
//
// The [Writer] counts its own changes, as the graph does for nodes, and the engine derives Decision.Changed from the two
// counts. So code that edits a workflow through either has nothing to flag. An edit replaces a map or slice and never
// changes one in place, since a cached object may share it.
package status

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Writer edits one workflow.
type Writer struct {
	wf      *api.Workflow
	cfg     *config.Config
	version int
	events  []Event
	// warnings are those of pods, which wait for a commit that can carry them.
	warnings []string
}

// NewWriter returns a Writer of wf.
func NewWriter(wf *api.Workflow, cfg *config.Config) *Writer { return &Writer{wf: wf, cfg: cfg} }

// Version counts the changes made so far.
func (w *Writer) Version() int { return w.version }

// Update makes a change that has no method of its own.
func (w *Writer) Update(edit func(*api.Workflow)) {
	edit(w.wf)
	w.version++
}

// Persist stores whatever the plan has frozen since it was last stored.
func (w *Writer) Persist(p *plan.Plan) {
	for _, edit := range p.TakeEdits(w.wf) {
		w.Update(edit)
	}
}

// SetPhase sets the phase, and the labels that mirror it.
func (w *Writer) SetPhase(phase api.Phase) {
	if w.wf.Status.Phase != phase {
		w.Update(func(wf *api.Workflow) { wf.Status.Phase = phase })
	}
	w.setKey(&w.wf.Labels, api.LabelPhase, string(phase))
	w.setKey(&w.wf.Labels, api.LabelCompleted, strconv.FormatBool(phase.Finished()))
}

// SetMessage sets the workflow's message.
func (w *Writer) SetMessage(message string) {
	if !statustext.Same(w.wf.Status.Message, message) {
		w.Update(func(wf *api.Workflow) { wf.Status.Message = message })
	}
}

// SetAnnotation sets one annotation.
func (w *Writer) SetAnnotation(key, value string) { w.setKey(&w.wf.Annotations, key, value) }

// RemoveAnnotation removes one annotation.
func (w *Writer) RemoveAnnotation(key string) {
	w.Update(func(wf *api.Workflow) {
		wf.Annotations = maps.Clone(wf.Annotations)
		delete(wf.Annotations, key)
	})
}

func (w *Writer) setKey(m *map[string]string, key, value string) {
	if old, ok := (*m)[key]; ok && old == value {
		return
	}
	next := map[string]string{}
	maps.Copy(next, *m)
	next[key] = value
	w.Update(func(*api.Workflow) { *m = next })
}

// Reopen removes what the end of an earlier run has left in a workflow that a client has retried.
func (w *Writer) Reopen() {
	w.RemoveAnnotation(api.AnnotationFinished)
	// What Argo noted of the earlier run's pods would be taken to describe the new ones.
	w.Update(func(wf *api.Workflow) {
		wf.Status.FinishedAt, wf.Status.TaskResultsCompletionStatus = metav1.Time{}, nil
	})
	if w.wf.Status.Phase != "" {
		// Its PVCs and PDB may have gone, and only a Pending workflow has them made.
		w.SetPhase(api.Pending)
	}
}

// End finishes the workflow. It leaves in the metadata what clean-up needs to know, so that that costs no write of its
// own. p is nil for a workflow that was refused.
func (w *Writer) End(phase api.Phase, message string, at metav1.Time, p *plan.Plan) {
	w.Update(func(wf *api.Workflow) {
		wf.Status.Message, wf.Status.FinishedAt = message, at
		if wf.Status.StartedAt.IsZero() {
			wf.Status.StartedAt = at
		}
	})
	w.SetPhase(phase)
	w.ClearOversize()
	specs := []json.RawMessage{w.wf.Spec, w.wf.Status.StoredWorkflowTemplateSpec}
	// A workflow that was refused never took on the defaults, but their TTL applies to it.
	var defaults api.Workflow
	if p == nil && json.Unmarshal(w.cfg.WorkflowDefaults, &defaults) == nil {
		specs = append(specs, defaults.Spec)
	}
	ending := api.Ending{At: at.Time, Generation: w.wf.Generation + 1, TTL: api.TTLStrategyIn(specs...).After(phase)}
	w.SetAnnotation(api.AnnotationFinished, ending.String())
	if w.cfg.Persistence.Archives(labels.Set(w.wf.Labels)) {
		w.setKey(&w.wf.Labels, api.LabelArchiving, api.ArchivePending)
	}
}

// Summarize sets the parts of the status that follow from the nodes. It is for a decision that is committed anyway.
func (w *Writer) Summarize(g *graph.Graph) {
	w.Update(func(wf *api.Workflow) { wf.Status.Progress, wf.Status.ResourcesDuration = g.Totals() })
	if g.Len() > 0 {
		running := api.Condition{Type: api.ConditionPodRunning, Status: metav1.ConditionFalse}
		if g.Pods().Running > 0 {
			running.Status = metav1.ConditionTrue
		}
		w.setCondition(running)
	}
	if w.wf.Status.Phase.Finished() {
		w.setCondition(api.Condition{Type: api.ConditionCompleted, Status: metav1.ConditionTrue})
	}
}

// ExportOutputs copies the outputs that have a globalName to the workflow's. outputs may be nil.
func (w *Writer) ExportOutputs(outputs *api.Outputs) {
	for _, a := range values.Artifacts(outputs) {
		if a.GlobalName == "" {
			continue
		}
		a.Name, a.GlobalName, a.Path = a.GlobalName, "", ""
		global := *cmp.Or(w.wf.Status.Outputs, &api.Outputs{})
		global.Artifacts = slices.Clone(global.Artifacts)
		if old := storage.Find(global.Artifacts, a.Name); old != nil {
			*old = a
		} else {
			global.Artifacts = append(global.Artifacts, a)
		}
		w.Update(func(wf *api.Workflow) { wf.Status.Outputs = &global })
	}
	for _, output := range values.Parameters(outputs) {
		if output.GlobalName == "" || output.Value == nil {
			continue
		}
		global := slices.Clone(values.Parameters(w.wf.Status.Outputs))
		if old := values.Find(global, output.GlobalName); old != nil {
			old.Value = output.Value
		} else {
			global = append(global, api.Parameter{Name: output.GlobalName, Value: output.Value})
		}
		w.Update(func(wf *api.Workflow) {
			wf.Status.Outputs = &api.Outputs{Parameters: global, Artifacts: values.Artifacts(wf.Status.Outputs)}
		})
	}
}

// ExportDefaults exports the defaults of a Suspend node that a client has resumed, as the client does not do so itself.
func (w *Writer) ExportDefaults(n *api.Node) {
	if n.Type != api.TypeSuspend || n.Phase != api.Succeeded || n.Outputs == nil {
		return
	}
	isSet := func(output api.Parameter) bool {
		return values.Find(values.Parameters(w.wf.Status.Outputs), output.GlobalName) != nil
	}
	w.ExportOutputs(&api.Outputs{Parameters: slices.DeleteFunc(slices.Clone(values.OutputsOf(n).Parameters), isSet)})
}
