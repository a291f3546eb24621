package pod

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	strictjson "sigs.k8s.io/json"

	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/parse/quantity"
	"oarlock.dev/oarlock/controller/internal/parse/yamltext"
)

// argoHelpers are the containers that Argo adds, which a patch may therefore mention.
var argoHelpers = []string{initName, waitName, "supervisor"}

// patches applies the podSpecPatch of a workflow, and then that of a template.
//
// A patch may name a container that Argo's pod would have, such as wait. Oarlock adds its helpers later, and only if
// they are needed. So apply sets such a part aside, and applyToHelper uses it if the container is added.
type patches struct {
	workflow, template string
	// strict makes an error of a field that a pod does not have.
	strict bool
	// inAgent says that the template runsInAgent. plugins are the executor plugins that the patch may then name.
	inAgent bool
	plugins []spec.ExecutorPlugin

	// ofHelpers holds the parts that were set aside, by the name of the container.
	ofHelpers map[string]corev1.Container
	warnings  []string
}

// mention reports whether a word occurs anywhere in the patches.
func (p *patches) mention(word string) bool {
	return strings.Contains(p.workflow, word) || strings.Contains(p.template, word)
}

// apply patches a pod that has no helpers yet. mains are the containers that a patch may not remove.
func (p *patches) apply(s *corev1.PodSpec, mains []string) error {
	if p.workflow == "" && p.template == "" {
		return nil
	}
	declared := map[string]bool{}
	for c := range allContainers(s) {
		declared[c.Name] = true
	}
	if err := p.applyOne(s, "workflow", p.workflow); err != nil {
		return err
	}
	if err := p.applyOne(s, "template", p.template); err != nil {
		return err
	}
	p.ofHelpers = map[string]corev1.Container{}
	setAside := func(c corev1.Container) bool {
		if declared[c.Name] || !slices.Contains(argoHelpers, c.Name) && !namesArtifactPlugin(c.Name) {
			return false
		}
		p.ofHelpers[c.Name] = c
		return true
	}
	s.InitContainers = slices.DeleteFunc(s.InitContainers, setAside)
	s.Containers = slices.DeleteFunc(s.Containers, setAside)
	if p.inAgent {
		p.sortAgentContainers(s)
	}
	for _, name := range mains {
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

// sortAgentContainers deals with the containers that a patch has added to the pod of an HTTP or plugin template.
// One that has an image and is no plugin becomes a native sidecar. Any other is a patch for a plugin, and is set aside.
func (p *patches) sortAgentContainers(s *corev1.PodSpec) {
	for _, c := range s.Containers {
		isPlugin := slices.ContainsFunc(p.plugins, func(e spec.ExecutorPlugin) bool { return e.Spec.Sidecar.Container.Name == c.Name })
		switch {
		case c.Name == mainName:
		case isPlugin || c.Image == "":
			p.ofHelpers[c.Name] = c
		default:
			c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			s.InitContainers = append(s.InitContainers, c)
		}
	}
	s.Containers = slices.DeleteFunc(s.Containers, func(c corev1.Container) bool { return c.Name != mainName })
}

// applyToHelper merges over c what the patches say about the container with the given name, if anything.
func (p *patches) applyToHelper(c *corev1.Container, name string) (err error) {
	if patch, ok := p.ofHelpers[name]; ok {
		patch.Name = c.Name
		if *c, err = overlay(*c, patch); err != nil {
			return fmt.Errorf("podSpecPatch of container %q: %w", name, err)
		}
	}
	return nil
}

// applyOne applies the podSpecPatch of the workflow or of the template, as owner says.
func (p *patches) applyOne(s *corev1.PodSpec, owner, text string) error {
	unknown, err := patchSpec(s, text)
	if err == nil && p.strict {
		err = errors.Join(unknown...)
	}
	if err != nil {
		return fmt.Errorf("the %s's podSpecPatch: %w", owner, err)
	}
	for _, field := range unknown {
		p.warnings = append(p.warnings, fmt.Sprintf("the %s's podSpecPatch: %v", owner, field))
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
	// Decode the patch alone first, because the merge would not name a field that has a value of the wrong type.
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
