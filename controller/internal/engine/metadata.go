package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// applyMetadata lays spec.workflowMetadata over the workflow's own.
func (p *pass) applyMetadata() error {
	if p.plan.Spec.WorkflowMetadata == nil {
		return nil
	}
	s := p.newScope(nil)
	metadata, err := expr.ExpandTree(*p.plan.Spec.WorkflowMetadata, s.env("workflowMetadata"))
	if err != nil {
		return fmt.Errorf("workflowMetadata: %w", err)
	}
	// setKey would copy a map for each key.
	p.wf.Annotations, p.wf.Labels, p.out.Changed = maps.Clone(p.wf.Annotations), maps.Clone(p.wf.Labels), true
	for _, key := range slices.Sorted(maps.Keys(metadata.Annotations)) {
		if problems := validation.IsQualifiedName(strings.ToLower(key)); problems != nil {
			return fmt.Errorf("invalid annotation name %q: %s", key, strings.Join(problems, ";"))
		}
		metav1.SetMetaDataAnnotation(&p.wf.ObjectMeta, key, metadata.Annotations[key])
	}
	for _, key := range slices.Sorted(maps.Keys(metadata.Labels)) {
		if err := p.setUserLabel(key, metadata.Labels[key]); err != nil {
			return err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(metadata.LabelsFrom)) {
		source := metadata.LabelsFrom[key].Expression
		result, err := expr.Eval(source, s.env(key))
		if err != nil {
			return fmt.Errorf("failed to evaluate label %q expression %q: %w", key, source, err)
		}
		value, ok := result.(string)
		if !ok {
			return fmt.Errorf("failed to evaluate label %q expression %q: it gives %T, not a string", key, source, result)
		}
		if err := p.setUserLabel(key, value); err != nil {
			return err
		}
	}
	return nil
}

// setUserLabel refuses a label that would make the API server refuse every commit.
func (p *pass) setUserLabel(key, value string) error {
	if problems := validation.IsQualifiedName(key); problems != nil {
		return fmt.Errorf("invalid label name %q: %s", key, strings.Join(problems, ";"))
	}
	if problems := validation.IsValidLabelValue(value); problems != nil {
		return fmt.Errorf("invalid label value %q for label %q: %s", value, key, strings.Join(problems, ";"))
	}
	metav1.SetMetaDataLabel(&p.wf.ObjectMeta, key, value)
	return nil
}
