package pod

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// Argo's executor gives every step some variables, a folder and a umask. The ones that make a pod larger
// or slower are given here only to a step that shows a sign of needing them.

// addVariables gives each of the template's containers Argo's variables.
func (b *builder) addVariables() {
	shared := []corev1.EnvVar{
		{Name: "ARGO_NODE_ID", Value: b.Node.ID},
		{Name: "ARGO_INCLUDE_SCRIPT_OUTPUT", Value: strconv.FormatBool(b.CaptureResult)},
		{Name: "ARGO_DEADLINE", Value: b.Deadline.UTC().Format(time.RFC3339)},
		{Name: "ARGO_WORKFLOW_NAME", Value: b.Workflow.Name},
	}
	if !b.Template.CallsOut() && (b.Config.Argo.TemplateInEveryContainer || b.mentions(wire.EnvTemplate, wire.SharedDir+"/"+wire.TemplateFile)) {
		shared = append(shared, corev1.EnvVar{Name: wire.EnvTemplate, Value: wire.EncodeVariable(b.Template)})
	}
	for c := range allContainers(&b.pod.Spec) {
		c.Env = append(append(c.Env, corev1.EnvVar{Name: "ARGO_CONTAINER_NAME", Value: c.Name}), shared...)
	}
}

// mentions reports whether one of the words is in the step's script or patches, or in a container's command or variables.
func (b *builder) mentions(words ...string) bool {
	in := func(text string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
	}
	if script := b.Template.Script; script != nil && in(script.Source) || in(b.Spec.PodSpecPatch) || in(b.Template.PodSpecPatch) {
		return true
	}
	for c := range allContainers(&b.pod.Spec) {
		if slices.ContainsFunc(c.Command, in) || slices.ContainsFunc(c.Args, in) || slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool { return in(e.Value) }) {
			return true
		}
	}
	return false
}

// gainsFromWrapper reports whether a step that needs no helper should run under oarlock-exec all the same. It does if
//   - it uses Argo's files;
//   - its interpreter cannot write the script's file, since a ConfigMap for each step would soon fill a quota;
//   - it will have a sidecar, and so be process 1, which ignores SIGTERM;
//   - it writes to a claim, where a later step that runs as another user counts on Argo's umask of 0.
//
// None is worth the risk of failing.
func (b *builder) gainsFromWrapper() bool {
	s := &b.pod.Spec
	main := &s.Containers[0]
	if !b.safeToWrap() {
		return false
	}
	if b.usesArgoFolder || b.script != "" && scriptWriter(main.Command) == nil || asksForSidecar(b.pod) {
		return true
	}
	return slices.ContainsFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool {
		return !m.ReadOnly && slices.ContainsFunc(s.Volumes, func(v corev1.Volume) bool {
			return v.Name == m.Name && v.PersistentVolumeClaim != nil && !v.PersistentVolumeClaim.ReadOnly
		})
	})
}

// safeToWrap reports whether oarlock-exec can run in the step's container, with no command to look up.
func (b *builder) safeToWrap() bool {
	_, listed := b.Config.Images[b.lead().Image]
	return (len(b.lead().Command) > 0 || listed) && !onWindows(&b.pod.Spec) && b.Config.HelperImage != ""
}

// shareArgoFolder mounts wire.SharedDir in the containers that oarlock-exec does not wrap, if the step uses it.
func (b *builder) shareArgoFolder() {
	if !b.usesArgoFolder {
		return
	}
	b.addEmptyDir(sharedVolume)
	for c := range allContainers(&b.pod.Spec) {
		addMounts(c, []corev1.VolumeMount{sharedMount})
	}
}
