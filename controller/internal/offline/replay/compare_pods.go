package replay

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/offline/podmatch"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// comparePods compares each recorded pod with the last that its node had in the replay.
func (r *run) comparePods(replayed map[string]*api.Node) (found []difference) {
	for _, step := range r.podsToCompare() {
		d := difference{recorded: r.nodes[step.Node.Name], replayed: replayed[step.Node.Name]}
		was, wasScript := pod.Authored(r.pods[d.recorded.ID])
		is, isScript := pod.Authored(step.Pod)
		withoutUnknowns(was, is)
		if wasScript != "" && isScript != "" {
			found = append(found, d.of(inPod, "script", &wasScript, &isScript)...)
		}
		reported := map[string]bool{}
		for _, m := range podmatch.Within(is, was) {
			// An API server may drop an empty mapping, and adds some.
			if reported[m.Path] = true; m.Want != podmatch.Empty {
				found = append(found, d.of(inPod, m.Path, shown(m.Got), shown(m.Want))...)
			}
		}
		// The API server and its webhooks add to a pod. So what only the record has counts only if the workflow names it.
		for _, m := range podmatch.Within(was, is) {
			if !reported[m.Path] && m.Got == "" && m.Want != podmatch.Empty && asksFor(r.written().textOf(step.Node), was, m) {
				found = append(found, d.of(inPod, m.Path, shown(m.Want), nil)...)
			}
		}
	}
	return found
}

// podsToCompare leaves out those whose work a helper does, and those with values in a ConfigMap: nothing in them is alike.
func (r *run) podsToCompare() (steps []*runner.Step) {
	seen := map[string]bool{}
	for _, step := range slices.Backward(r.cluster.Steps) {
		n := r.nodes[step.Node.Name]
		if n != nil && r.pods[n.ID] != nil && !seen[n.ID] && step.Call == "" && step.ConfigMap == nil {
			steps, seen[n.ID] = append(steps, step), true
		}
	}
	slices.Reverse(steps)
	return steps
}

// shown turns a value of a podmatch.Mismatch into one of a difference.
func shown(value string) *string {
	if value == "" {
		return nil
	}
	if text, err := strconv.Unquote(value); err == nil {
		return &text
	}
	return &value
}

// filledIn matches the paths of what an API server, a scheduler or Argo fills in, though a workflow may name it elsewhere.
// Argo adds a volume for each Secret of an artifact, and one that the step uses shows in its mounts.
var filledIn = regexp.MustCompile(`^spec\.(volumes|nodeName|serviceAccount$|priority$|preemptionPolicy|imagePullSecrets)|workflows\.argoproj\.io/|` +
	`\.(imagePullPolicy|terminationMessage\w+|protocol|apiVersion|divisor|scheme|\w+Threshold|(timeout|period)Seconds)$`)

// defaults are the values, as JSON, that an API server gives to fields which a workflow can set too.
var defaults = []string{`"default"`, `"default-scheduler"`, `"ClusterFirst"`, "30"}

// asksFor reports whether a value that only the recorded pod has is one that its workflow may have asked for. text is
// the node's template and the workflow's own fields, with their patches.
func asksFor(text string, was *corev1.Pod, m podmatch.Mismatch) bool {
	word := m.Name
	if word == "" {
		// An item with no name, such as a toleration, goes by the name of its list.
		word = strings.TrimSuffix(m.Path[strings.LastIndexByte(m.Path, '.')+1:], "[]")
	}
	switch {
	case filledIn.MatchString(m.Path), slices.Contains(defaults, m.Want), strings.Contains(m.Want, `"node.kubernetes.io/`):
		return false
	case strings.Contains(m.Path, "resources.") && was.Annotations["kubernetes.io/limit-ranger"] != "":
		return false
	case strings.Contains(m.Path, ".requests.") && !mentions(text, "requests"):
		return false
	}
	return mentions(text, word)
}

// mentions reports whether JSON has a word as a key or a value, also within a patch that is JSON or YAML.
func mentions(text, word string) bool {
	return slices.ContainsFunc([]string{`"` + word + `"`, `"` + word + `\"`, word + ": ", word + `:\n`, ": " + word + `\n`}, func(form string) bool {
		return strings.Contains(text, form)
	})
}

// changedByAdmission reports whether a difference is in an image or its pull policy, which Argo had built as Oarlock does.
// Argo's pods carry the template that they were built from, and webhooks that redirect images leave that alone.
func (s *subject) changedByAdmission(d *difference) bool {
	field := d.field[strings.LastIndexByte(d.field, '.')+1:]
	if d.aspect != inPod || d.is == nil || field != "image" && field != "imagePullPolicy" {
		return false
	}
	spec := &s.pods[d.recorded.ID].Spec
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool {
			return e.Name == wire.EnvTemplate && strings.Contains(e.Value, strconv.Quote(field)+":"+strconv.Quote(*d.is))
		})
	})
}

// withoutUnknowns removes from two pods what a record cannot decide, and what has no effect on the step.
func withoutUnknowns(was, is *corev1.Pod) {
	for _, p := range []*corev1.Pod{was, is} {
		p.ObjectMeta = metav1.ObjectMeta{Name: p.Name, Labels: p.Labels, Annotations: p.Annotations}
		// A deadline counts from the pod's creation, and a stop changes it.
		p.Spec.ActiveDeadlineSeconds, p.Spec.ShareProcessNamespace = nil, nil
	}
	for i := range is.Spec.Containers {
		ours := &is.Spec.Containers[i]
		if len(ours.Command) > 0 && !strings.Contains(ours.Command[0], runner.ImageCommand) {
			continue
		}
		// Argo writes out the command of an image, which the replay cannot look up.
		ours.Command = nil
		for j := range was.Spec.Containers {
			if theirs := &was.Spec.Containers[j]; theirs.Name == ours.Name {
				if theirs.Command = nil; len(ours.Args) == 0 {
					theirs.Args = nil
				}
			}
		}
	}
}
