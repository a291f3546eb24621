package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

// changes holds what a Plan has worked out, and has not yet written into its workflow.
type changes struct {
	// metadata is that of the controller's workflowDefaults.
	metadata         metav1.ObjectMeta
	spec, storedSpec json.RawMessage
	// madeFrom is the workflowTemplateRef, which a label records.
	madeFrom Ref
	frozen   map[string]json.RawMessage
}

// Persist writes into wf all that a later Compile needs to arrive at the same Plan, and
// reports whether wf changed. Call it after Compile, and after Resolve before a commit.
// It replaces the maps that it changes, so a shallow copy of wf is not affected.
func (p *Plan) Persist(wf *api.Workflow) (changed bool) {
	c := p.unsaved
	p.unsaved = changes{}
	if c.spec != nil {
		wf.Spec, changed = c.spec, true
	}
	if c.storedSpec != nil {
		wf.Status.StoredWorkflowTemplateSpec, changed = c.storedSpec, true
	}
	if c.madeFrom != (Ref{}) {
		label := api.LabelWorkflowTemplate
		if c.madeFrom.Cluster {
			label = api.LabelClusterWorkflowTemplate
		}
		changed = fill(&wf.Labels, map[string]string{label: c.madeFrom.Name}) || changed
	}
	changed = fill(&wf.Labels, c.metadata.Labels) || changed
	changed = fill(&wf.Annotations, c.metadata.Annotations) || changed
	for _, finalizer := range c.metadata.Finalizers {
		// The API server takes no new finalizer once deletion has begun.
		if wf.DeletionTimestamp == nil && !slices.Contains(wf.Finalizers, finalizer) {
			wf.Finalizers, changed = append(slices.Clip(wf.Finalizers), finalizer), true
		}
	}
	return fill(&wf.Status.StoredTemplates, c.frozen) || changed
}

// fill replaces *m by a copy that also has the entries whose keys *m lacks. It reports whether there were any.
func fill[V any](m *map[string]V, entries map[string]V) bool {
	for key := range entries {
		if _, has := (*m)[key]; !has {
			filled := maps.Clone(entries)
			maps.Copy(filled, *m)
			*m = filled
			return true
		}
	}
	return false
}

const (
	// maxWarningMessage bounds the message of a SpecWarning condition, and so how often it can change.
	maxWarningMessage = 2048
	// maxWarningRunes bounds one warning, so that it fits in the message even at four bytes for each rune.
	maxWarningRunes = 500
	moreWarnings    = "; and more"
)

// Warnings returns the text of each tolerated fault.
func (fs Faults) Warnings() (texts []string) {
	for _, f := range fs.tolerated() {
		texts = append(texts, f.String())
	}
	return texts
}

// TakeWarnings returns the tolerated faults that have been found since it was last called: those of a workflow
// that has not started, and those of a shared template that is first used later.
func (p *Plan) TakeWarnings() []string {
	texts := p.warnings.Warnings()
	p.warnings = nil
	return texts
}

// AddWarnings appends to the message of a SpecWarning condition the warnings that it lacks, as far as they fit.
func AddWarnings(message string, warnings []string) string {
	for _, warning := range warnings {
		warning = fmt.Sprintf("%.*s", maxWarningRunes, warning)
		switch {
		case strings.HasSuffix(message, moreWarnings):
			return message
		case strings.Contains(message, warning):
		case message == "":
			message = warning
		case len(message+"; "+warning+moreWarnings) > maxWarningMessage:
			message += moreWarnings
		default:
			message += "; " + warning
		}
	}
	return message
}
