package pod

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	strictjson "sigs.k8s.io/json"

	"oarlock.dev/oarlock/controller/internal/parse/quantity"
	"oarlock.dev/oarlock/controller/internal/parse/yamltext"
)

// argoHelpers are the containers that Argo adds, which a patch may therefore mention.
var argoHelpers = []string{initName, waitName, "supervisor"}

func (b *builder) applyPatches() error {
	s := &b.pod.Spec
	if b.Spec.PodSpecPatch == "" && b.Template.PodSpecPatch == "" {
		return nil
	}
	declared := map[string]bool{}
	for c := range allContainers(s) {
		declared[c.Name] = true
	}
	if err := b.applyPatch("workflow", b.Spec.PodSpecPatch); err != nil {
		return err
	}
	if err := b.applyPatch("template", b.Template.PodSpecPatch); err != nil {
		return err
	}
	b.helperPatches = map[string]corev1.Container{}
	setAside := func(c corev1.Container) bool {
		if declared[c.Name] || !slices.Contains(argoHelpers, c.Name) && !namesArtifactPlugin(c.Name) {
			return false
		}
		b.helperPatches[c.Name] = c
		return true
	}
	s.InitContainers = slices.DeleteFunc(s.InitContainers, setAside)
	s.Containers = slices.DeleteFunc(s.Containers, setAside)
	if b.runsInAgent() {
		b.placeAgentPatches()
	}
	for _, name := range b.layout.mains() {
		if find(s.Containers, name) == nil {
			return fmt.Errorf("podSpecPatch removes container %q", name)
		}
	}
	for c := range allContainers(s) {
		if c.Image == "" && !declared[c.Name] {
			return fmt.Errorf("podSpecPatch names container %q, which the template does not have, and gives it no image", c.Name)
		}
	}
	return nil
}

// applyPatch applies the podSpecPatch of the workflow or of the template.
func (b *builder) applyPatch(owner, text string) error {
	unknown, err := patchSpec(&b.pod.Spec, text)
	if err == nil && b.Config.StrictFields {
		err = errors.Join(unknown...)
	}
	if err != nil {
		return fmt.Errorf("the %s's podSpecPatch: %w", owner, err)
	}
	for _, field := range unknown {
		b.warnings = append(b.warnings, fmt.Sprintf("the %s's podSpecPatch: %v", owner, field))
	}
	return nil
}

// patchSpec edits s, and returns an error for each field of the patch that a pod does not have.
func patchSpec(s *corev1.PodSpec, text string) (unknown []error, err error) {
	patch, err := yamltext.ToJSON([]byte(text))
	if err != nil || string(patch) == "null" {
		return nil, err
	}
	if err := quantity.Check[corev1.PodSpec](patch); err != nil {
		return nil, err
	}
	// The merge would not name the field that has a value of the wrong type.
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(patch, &corev1.PodSpec{}); err != nil {
		return nil, err
	}
	merged, unknown, err := merge(*s, patch)
	if err == nil {
		*s = merged
	}
	return unknown, err
}

// overlay merges one container over another, as a patch would.
func overlay(base, over corev1.Container) (corev1.Container, error) {
	patch, err := json.Marshal(over)
	if err != nil {
		return base, err
	}
	merged, _, err := merge(base, patch)
	return merged, err
}

// merge applies a strategic merge patch, and lists the fields that T does not have. As in Argo,
// they are ignored, unless they differ from one of its fields only in case.
func merge[T any](base T, patch []byte) (merged T, unknown []error, err error) {
	defer func() {
		// The library compares merge keys and directives without checking their types.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it cannot be merged: %v", cause)
		}
	}()
	text, err := json.Marshal(base)
	if err != nil {
		return merged, nil, err
	}
	if err := checkMergeCost(text, patch); err != nil {
		return merged, nil, err
	}
	if text, err = strategicpatch.StrategicMergePatch(text, patch, base); err != nil {
		return merged, nil, err
	}
	if err := quantity.Check[T](text); err != nil {
		return merged, nil, err
	}
	if unknown, err = strictjson.UnmarshalStrict(text, &merged); len(unknown) > 0 {
		err = json.Unmarshal(text, &merged)
	}
	return merged, unknown, err
}
