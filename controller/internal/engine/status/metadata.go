package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// ApplyMetadata lays spec.workflowMetadata over the workflow's own. env gives the variables for one field.
func (w *Writer) ApplyMetadata(workflow *spec.Workflow, env func(field string) expr.Env) error {
	if workflow.WorkflowMetadata == nil {
		return nil
	}
	metadata, err := expr.ExpandTree(*workflow.WorkflowMetadata, env("workflowMetadata"))
	if err != nil {
		return fmt.Errorf("workflowMetadata: %w", err)
	}
	// The maps are copied once here, where setKey would copy one for each key.
	w.Update(func(wf *api.Workflow) { wf.Annotations, wf.Labels = maps.Clone(wf.Annotations), maps.Clone(wf.Labels) })
	for _, key := range slices.Sorted(maps.Keys(metadata.Annotations)) {
		if problems := validation.IsQualifiedName(strings.ToLower(key)); problems != nil {
			return fmt.Errorf("invalid annotation name %q: %s", key, strings.Join(problems, ";"))
		}
		metav1.SetMetaDataAnnotation(&w.wf.ObjectMeta, key, metadata.Annotations[key])
	}
	for _, key := range slices.Sorted(maps.Keys(metadata.Labels)) {
		if err := w.setUserLabel(key, metadata.Labels[key]); err != nil {
			return err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(metadata.LabelsFrom)) {
		source := metadata.LabelsFrom[key].Expression
		result, err := expr.Eval(source, env(key))
		if err != nil {
			return fmt.Errorf("failed to evaluate label %q expression %q: %w", key, source, err)
		}
		value, ok := result.(string)
		if !ok {
			return fmt.Errorf("failed to evaluate label %q expression %q: it gives %T, not a string", key, source, result)
		}
		if err := w.setUserLabel(key, value); err != nil {
			return err
		}
	}
	return nil
}

// setUserLabel refuses a label that would make the API server refuse every commit.
func (w *Writer) setUserLabel(key, value string) error {
	if problems := validation.IsQualifiedName(key); problems != nil {
		return fmt.Errorf("invalid label name %q: %s", key, strings.Join(problems, ";"))
	}
	if problems := validation.IsValidLabelValue(value); problems != nil {
		return fmt.Errorf("invalid label value %q for label %q: %s", value, key, strings.Join(problems, ";"))
	}
	metav1.SetMetaDataLabel(&w.wf.ObjectMeta, key, value)
	return nil
}
