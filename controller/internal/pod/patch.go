package pod

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	strictjson "sigs.k8s.io/json"

	"oarlock.dev/oarlock/controller/internal/quantity"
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
	if err := patchSpec(s, b.Spec.PodSpecPatch); err != nil {
		return fmt.Errorf("the workflow's podSpecPatch: %w", err)
	}
	if err := patchSpec(s, b.Template.PodSpecPatch); err != nil {
		return fmt.Errorf("the template's podSpecPatch: %w", err)
	}
	b.helperPatches = map[string]corev1.Container{}
	setAside := func(c corev1.Container) bool {
		if declared[c.Name] || !slices.Contains(argoHelpers, c.Name) {
			return false
		}
		b.helperPatches[c.Name] = c
		return true
	}
	s.InitContainers = slices.DeleteFunc(s.InitContainers, setAside)
	s.Containers = slices.DeleteFunc(s.Containers, setAside)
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

func patchSpec(s *corev1.PodSpec, text string) error {
	patch, err := patchJSON([]byte(text))
	if err != nil || string(patch) == "null" {
		return err
	}
	if err := quantity.Check[corev1.PodSpec](patch); err != nil {
		return err
	}
	// The merge would not name the field that has a value of the wrong type.
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(patch, &corev1.PodSpec{}); err != nil {
		return err
	}
	merged, err := merge(*s, patch)
	if err == nil {
		*s = merged
	}
	return err
}

// overlay merges one container over another, as a patch would.
func overlay(base, over corev1.Container) (corev1.Container, error) {
	patch, err := json.Marshal(over)
	if err != nil {
		return base, err
	}
	return merge(base, patch)
}

// merge applies a strategic merge patch, and refuses a field that T does not have.
func merge[T any](base T, patch []byte) (merged T, err error) {
	defer func() {
		// The library compares merge keys and directives without checking their types.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it cannot be merged: %v", cause)
		}
	}()
	text, err := json.Marshal(base)
	if err != nil {
		return merged, err
	}
	if text, err = strategicpatch.StrategicMergePatch(text, patch, base); err != nil {
		return merged, err
	}
	if err := quantity.Check[T](text); err != nil {
		return merged, err
	}
	unknown, err := strictjson.UnmarshalStrict(text, &merged)
	return merged, errors.Join(append(unknown, err)...)
}
