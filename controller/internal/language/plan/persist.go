package plan

import (
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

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

// An Edit changes a workflow. It replaces the maps that it changes, so a shallow copy of the workflow is not affected.
type Edit = func(*api.Workflow)

// TakeEdits returns the edits that wf needs for a later Compile to arrive at the same Plan. Each is a real change, and
// the caller must make them all. Call it after Compile, and after Resolve before a commit.
func (p *Plan) TakeEdits(wf *api.Workflow) (edits []Edit) {
	c := p.unsaved
	p.unsaved = changes{}
	if text := c.spec; text != nil {
		edits = append(edits, func(wf *api.Workflow) { wf.Spec = text })
	}
	if text := c.storedSpec; text != nil {
		edits = append(edits, func(wf *api.Workflow) { wf.Status.StoredWorkflowTemplateSpec = text })
	}
	if c.madeFrom != (Ref{}) {
		label := api.LabelWorkflowTemplate
		if c.madeFrom.Cluster {
			label = api.LabelClusterWorkflowTemplate
		}
		c.metadata.Labels = labels.Merge(c.metadata.Labels, labels.Set{label: c.madeFrom.Name})
	}
	if all := filled(wf.Labels, c.metadata.Labels); all != nil {
		edits = append(edits, func(wf *api.Workflow) { wf.Labels = all })
	}
	if all := filled(wf.Annotations, c.metadata.Annotations); all != nil {
		edits = append(edits, func(wf *api.Workflow) { wf.Annotations = all })
	}
	if all := filled(wf.Status.StoredTemplates, c.frozen); all != nil {
		edits = append(edits, func(wf *api.Workflow) { wf.Status.StoredTemplates = all })
	}
	for i, finalizer := range c.metadata.Finalizers {
		// The API server takes no new finalizer once deletion has begun.
		isNew := !slices.Contains(wf.Finalizers, finalizer) && !slices.Contains(c.metadata.Finalizers[:i], finalizer)
		if isNew && wf.DeletionTimestamp == nil {
			edits = append(edits, func(wf *api.Workflow) { wf.Finalizers = append(slices.Clip(wf.Finalizers), finalizer) })
		}
	}
	return edits
}

// filled returns a copy of m that also has the entries whose keys m lacks, or nil if there are none.
func filled[V any](m, entries map[string]V) map[string]V {
	for key := range entries {
		if _, has := m[key]; !has {
			all := maps.Clone(entries)
			maps.Copy(all, m)
			return all
		}
	}
	return nil
}
