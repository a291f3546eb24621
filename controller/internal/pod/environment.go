package pod

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

const envCaptureResult = "ARGO_INCLUDE_SCRIPT_OUTPUT"

// addVariables gives each of the template's containers Argo's variables.
func (b *builder) addVariables() {
	shared := []corev1.EnvVar{
		{Name: "ARGO_NODE_ID", Value: b.Node.ID},
		{Name: envCaptureResult, Value: strconv.FormatBool(b.CaptureResult)},
		{Name: "ARGO_DEADLINE", Value: b.Deadline.UTC().Format(time.RFC3339)},
		{Name: "ARGO_WORKFLOW_NAME", Value: b.Workflow.Name},
	}
	const templateFile = wire.SharedDir + "/" + wire.TemplateFile
	if !b.Template.CallsOut() && (b.Config.Argo.TemplateInEveryContainer || b.mentions(wire.EnvTemplate, templateFile)) {
		shared = append(shared, corev1.EnvVar{Name: wire.EnvTemplate, Value: wire.EncodeVariable(b.Template)})
	}
	for c := range allContainers(&b.pod.Spec) {
		addEnv(c, "ARGO_CONTAINER_NAME", c.Name)
		c.Env = append(c.Env, shared...)
	}
}

// mentions reports whether one of the words is in the step's script or patches, or in a container's command or variables.
func (b *builder) mentions(words ...string) bool {
	in := func(text string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
	}
	if script := b.Template.Script; script != nil && in(script.Source) || slices.ContainsFunc(words, b.patches.mention) {
		return true
	}
	for c := range allContainers(&b.pod.Spec) {
		if slices.ContainsFunc(c.Command, in) || slices.ContainsFunc(c.Args, in) ||
			slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool { return in(e.Value) }) {
			return true
		}
	}
	return false
}
