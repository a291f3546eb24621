package compare

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
)

// containersOf returns a template's containers, with those of its inline templates. The main one goes by the template's name,
// and any other as "TEMPLATE[CONTAINER]".
func containersOf(name string, template any) map[string]object {
	containers := map[string]object{}
	addContainers(containers, name, template)
	return containers
}

func addContainers(containers map[string]object, name string, template any) {
	for _, field := range []string{"container", "script"} {
		if c := at[object](template, field); c != nil {
			containers[name] = c
		}
	}
	for _, c := range slices.Concat(at[[]any](template, "initContainers"), at[[]any](template, "sidecars"), at[[]any](template, "containerSet", "containers")) {
		containers[name+"["+at[string](c, "name")+"]"] = at[object](c)
	}
	for _, entry := range slices.Concat(at[[]any](template, "steps"), at[[]any](template, "dag", "tasks")) {
		for _, step := range groupOf(entry) {
			if inline := at[object](step, "inline"); inline != nil {
				addContainers(containers, name+"."+at[string](step, "name"), inline)
			}
		}
	}
}

// An imageUse is what one container of a template ran, over all the nodes of that template.
type imageUse struct {
	// written is the image in the template, with the workflow's parameters filled in.
	written string
	// called are the images after each node's inputs are filled in too.
	called set
	// inPods and digests come from the pods that are left, where expressions and patches have had their effect.
	inPods, digests set
}

type set map[string]bool

func (s set) String() string { return strings.Join(slices.Sorted(maps.Keys(s)), ", ") }

var parameterTag = regexp.MustCompile(`\{\{=?\s*(?:workflow|inputs)\.parameters\.[\w-]+\s*\}\}`)

// filled replaces the tags that start with a prefix, if they have a value.
func filled(text, prefix string, values map[string]string) string {
	return parameterTag.ReplaceAllStringFunc(text, func(tag string) string {
		name, matches := strings.CutPrefix(strings.Trim(tag, "{=} \t"), prefix)
		if value, known := values[name]; matches && known {
			return value
		}
		return tag
	})
}

func (d *definition) images(side Side) map[string]*imageUse {
	uses, byTemplate := map[string]*imageUse{}, map[string][]*imageUse{}
	for key, template := range d.templates {
		for name, c := range containersOf(key, template) {
			if image := at[string](c, "image"); image != "" {
				uses[name] = &imageUse{filled(image, "workflow.parameters.", d.parameters), set{}, set{}, set{}}
				byTemplate[key] = append(byTemplate[key], uses[name])
			}
		}
	}
	for _, b := range side.Bars {
		if b.Type != api.TypePod {
			continue
		}
		for _, use := range byTemplate[d.templateOf(b.Node)] {
			use.called[filled(use.written, "inputs.parameters.", inputsOf(b.Node))] = true
		}
	}
	for i := range side.Pods {
		if n := side.Workflow.Status.Nodes[side.Pods[i].Annotations[api.AnnotationNodeID]]; n != nil {
			addPod(uses, d.templateOf(n), &side.Pods[i])
		}
	}
	return uses
}

func addPod(uses map[string]*imageUse, template string, pod *corev1.Pod) {
	useOf := func(container string) *imageUse {
		if use := uses[template+"["+container+"]"]; use != nil || container != "main" {
			return use
		}
		return uses[template]
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if use := useOf(c.Name); use != nil {
			use.inPods[c.Image] = true
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if _, digest, known := strings.Cut(c.ImageID, "@"); known && useOf(c.Name) != nil {
			useOf(c.Name).digests[digest] = true
		}
	}
}

// movedImages compares the images of the steps that call another template than before, which imageChanges cannot match.
func movedImages(a, b *definition, before, after Side) []Change {
	calledBefore, calledAfter := a.calls(before), b.calls(after)
	was, is := map[string]string{}, map[string]string{}
	for step, call := range calledBefore {
		if other, ran := calledAfter[step]; ran && other.template != call.template {
			was[step], is[step] = call.image, other.image
		}
	}
	return changed(was, is)
}

// A call is the template that a step ran, and its main container's image.
type call struct{ template, image string }

func (d *definition) calls(side Side) map[string]call {
	calls := map[string]call{}
	for _, b := range side.Bars {
		key := d.templateOf(b.Node)
		image := cmp.Or(at[string](d.templates[key], "container", "image"), at[string](d.templates[key], "script", "image"))
		if b.Type == api.TypePod && image != "" {
			calls[stepOf(b)] = call{key, filled(filled(image, "workflow.parameters.", d.parameters), "inputs.parameters.", inputsOf(b.Node))}
		}
	}
	return calls
}

// imageChanges compares each container at the finest level that both runs know, so that a tag that has moved shows too.
func imageChanges(before, after map[string]*imageUse) []Change {
	was, is := map[string]string{}, map[string]string{}
	for _, name := range keysOf(before, after) {
		a, b := before[name], after[name]
		switch {
		case a == nil:
			is[name] = b.written
		case b == nil:
			was[name] = a.written
		case len(a.called) == 0 || len(b.called) == 0:
			was[name], is[name] = a.written, b.written
		case !maps.Equal(a.called, b.called) || len(a.called) > 1:
			// Of several images, the pods that are left may have only some.
			was[name], is[name] = a.called.String(), b.called.String()
		case len(a.inPods) > 0 && len(b.inPods) > 0 && !maps.Equal(a.inPods, b.inPods):
			was[name], is[name] = a.inPods.String(), b.inPods.String()
		case len(a.digests) == 0 || len(b.digests) == 0:
		default:
			was[name], is[name] = a.called.String()+"@"+a.digests.String(), b.called.String()+"@"+b.digests.String()
		}
	}
	return changed(was, is)
}
