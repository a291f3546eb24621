package pod

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// controllerVariables are those that Oarlock or Argo gives a step's own containers.
var controllerVariables = []string{
	"ARGO_CONTAINER_NAME", "ARGO_NODE_ID", envCaptureResult, "ARGO_DEADLINE", "ARGO_WORKFLOW_NAME", wire.EnvTemplate,
	envProgressFile, "ARGO_PROGRESS_PATCH_TICK_DURATION", "ARGO_PROGRESS_FILE_TICK_DURATION", "ARGO_TERMINATION_GRACE_PERIOD_SECONDS",
}

// Authored returns a copy of a pod of Oarlock's or Argo's with only what the workflow asked for: it has no helpers, and
// its commands are not wrapped. script is the source of a script template, if the pod itself holds it.
func Authored(p *corev1.Pod) (own *corev1.Pod, script string) {
	own = &corev1.Pod{ObjectMeta: *p.ObjectMeta.DeepCopy(), Spec: *p.Spec.DeepCopy()}
	for c := range allContainers(&own.Spec) {
		if source := scriptIn(c); source != "" {
			script = source
		}
		c.Command = unwrapped(c)
		c.Env = slices.DeleteFunc(c.Env, func(e corev1.EnvVar) bool {
			return strings.HasPrefix(e.Name, "OARLOCK_") || slices.Contains(controllerVariables, e.Name)
		})
		c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return isHelperVolume(m.Name) })
	}
	s := &own.Spec
	isHelper := func(c corev1.Container) bool { return c.Name == initName || c.Name == waitName }
	s.InitContainers, s.Containers = slices.DeleteFunc(s.InitContainers, isHelper), slices.DeleteFunc(s.Containers, isHelper)
	s.Volumes = slices.DeleteFunc(s.Volumes, func(v corev1.Volume) bool { return isHelperVolume(v.Name) })
	for _, marks := range []map[string]string{own.Labels, own.Annotations} {
		for key := range marks {
			if strings.HasPrefix(key, "oarlock.dev/") || key == api.LabelCompleted || key == annotationDefaultContainer {
				delete(marks, key)
			}
		}
	}
	return own, script
}

func isHelperVolume(name string) bool {
	return strings.HasPrefix(name, "oarlock-") || slices.Contains(spec.ArgoVolumes, name)
}

// unwrapped returns a container's command without the helper, or the interpreter's own writing of a script, before it.
func unwrapped(c *corev1.Container) []string {
	command := c.Command
	switch {
	case len(command) < 2:
	case path.Base(command[0]) == wire.Program && command[1] == wire.CommandRun:
		return command[2:]
	case path.Base(command[0]) == "argoexec" && command[1] == "emissary":
		return command[slices.Index(command, "--")+1:]
	case slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == envScript }):
		return command[min(len(command), len(scriptWriter(command))):]
	}
	return command
}

func scriptIn(c *corev1.Container) string {
	for _, e := range c.Env {
		// Oarlock's task and Argo's template have the source in the same place.
		var holder struct{ Script struct{ Source string } }
		switch e.Name {
		case envScript:
			return strings.ReplaceAll(e.Value, "$$", "$")
		case wire.EnvTask, wire.EnvTemplate:
			if json.Unmarshal([]byte(e.Value), &holder) == nil && holder.Script.Source != "" {
				return holder.Script.Source
			}
		}
	}
	return ""
}
