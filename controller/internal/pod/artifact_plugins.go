package pod

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

// Argo runs an artifact plugin in two containers, whose names have these prefixes: one stores artifacts, and one loads
// them. Oarlock runs one native sidecar for both. The kubelet starts it before the helpers, and stops it only after
// them.
const (
	pluginPrefix     = "artifact-plugin-"
	pluginInitPrefix = "init-artifact-"
)

// namesArtifactPlugin reports whether a container's name is one that Argo gives to an artifact plugin.
func namesArtifactPlugin(container string) bool {
	return strings.HasPrefix(container, pluginPrefix) || strings.HasPrefix(container, pluginInitPrefix)
}

func pluginMount(name string) corev1.VolumeMount {
	return corev1.VolumeMount{Name: pluginPrefix + name, MountPath: path.Join(job.PluginsDir, name)}
}

// addArtifactPlugins gives a container to each plugin that the job needs, unless it has one.
func (h *helpers) addArtifactPlugins(j job.Job) error {
	for _, name := range j.Plugins() {
		if slices.Contains(h.artifactPlugins, name) {
			continue
		}
		c, err := h.pluginContainer(name)
		if err != nil {
			return err
		}
		s := &h.pod.Spec
		// Without the pod's token, a plugin could not read the Secrets that its configuration names.
		if account := h.tokens.executorAccount; account != "" && isFalse(s.AutomountServiceAccountToken) {
			h.tokens.mount(s, &c, fmt.Sprintf("artifact-token-%d", len(h.artifactPlugins)), account)
		}
		addEmptyDir(s, pluginMount(name).Name)
		s.InitContainers = slices.Insert(s.InitContainers, len(h.artifactPlugins), c)
		h.artifactPlugins = append(h.artifactPlugins, name)
	}
	return nil
}

// pluginContainer returns the container of an artifact plugin. Nothing wraps it, so no registry is asked for its
// command.
func (h *helpers) pluginContainer(name string) (corev1.Container, error) {
	c := h.defaults(nil)
	driver, err := h.cfg.ArtifactDrivers.Find(name)
	if err != nil {
		return c, err
	}
	c.Name, c.Image = pluginPrefix+name, driver.Image
	if !h.areMain { // A helper's mounts are of no use to a plugin.
		c.VolumeMounts = mirroredForPlugin(h.pod.lead())
	}
	c.VolumeMounts = append(c.VolumeMounts, pluginMount(name))
	c.Env = append([]corev1.EnvVar{
		fromField("ARGO_POD_NAME", "metadata.name"), fromField("ARGO_POD_UID", "metadata.uid"),
		{Name: "ARGO_WORKFLOW_NAME", Value: h.workflow.Name}, {Name: "ARGO_WORKFLOW_UID", Value: string(h.workflow.UID)},
		{Name: "ARGO_CONTAINER_NAME", Value: c.Name},
	}, c.Env...)
	for _, argoName := range []string{pluginInitPrefix + name, pluginPrefix + name} {
		if err := h.patches.applyToHelper(&c, argoName); err != nil {
			return c, err
		}
	}
	c.Command = slices.Clone(h.cfg.Images[c.Image].Entrypoint)
	c.Args = []string{path.Join(pluginMount(name).MountPath, job.PluginSocket)}
	c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	return c, nil
}

// mirroredForPlugin returns the step's mounts at the paths where Argo shows them to a plugin, which may find its
// credentials there. It leaves out those with a subPath: the plugin starts first, and the kubelet would make a folder
// of a subPath that has yet to be written.
func mirroredForPlugin(step *corev1.Container) (mounts []corev1.VolumeMount) {
	for _, m := range step.VolumeMounts {
		if m.SubPath+m.SubPathExpr == "" && m.Name != scriptVolume {
			mounts = append(mounts, corev1.VolumeMount{Name: m.Name, MountPath: path.Join(mirrorDir, m.MountPath), ReadOnly: m.ReadOnly})
		}
	}
	return mounts
}

// connectPlugins mounts the sockets of the named plugins in a helper, and returns their drivers' time-outs.
// addArtifactPlugins must have added the plugins.
func (h *helpers) connectPlugins(helper *corev1.Container, names []string) map[string]int32 {
	timeouts := map[string]int32{}
	for _, name := range names {
		helper.VolumeMounts = append(helper.VolumeMounts, pluginMount(name))
		shareUser(find(h.pod.Spec.InitContainers, pluginPrefix+name), helper.SecurityContext)
		if driver, _ := h.cfg.ArtifactDrivers.Find(name); driver.ConnectionTimeoutSeconds != 0 {
			timeouts[name] = driver.ConnectionTimeoutSeconds
		}
	}
	return timeouts
}

// shareUser runs a plugin as the helper's user, because only root and the owner of a socket can connect to it.
// Beside a helper that is root, the plugin keeps the user of its image.
func shareUser(plugin *corev1.Container, helper *corev1.SecurityContext) {
	if helper == nil || helper.RunAsUser == nil || *helper.RunAsUser == 0 || *helper.RunAsUser == defaultRoot {
		return
	}
	restricted := *helper
	restricted.ReadOnlyRootFilesystem = nil // A plugin may write to its /tmp.
	context := *cmp.Or(plugin.SecurityContext, &restricted)
	context.RunAsUser = cmp.Or(context.RunAsUser, helper.RunAsUser)
	plugin.SecurityContext = &context
}

// crashedPlugin returns the exit message of an artifact plugin that keeps the pod from starting, or "". The kubelet
// would restart the plugin for ever. Once the step runs, the helper's own call to the plugin fails instead.
func (v *view) crashedPlugin() string {
	if v.Status.Phase != corev1.PodPending || v.DeletionTimestamp != nil || !v.neverStarted() {
		return ""
	}
	for _, c := range v.Status.InitContainerStatuses {
		// While the kubelet backs off, it shows the container as waiting or as terminated. The first exit does not
		// count yet, since the kubelet may have caused it.
		exit := c.LastTerminationState.Terminated
		if c.RestartCount > 0 {
			exit = cmp.Or(c.State.Terminated, exit)
		}
		if exit != nil && c.State.Running == nil && strings.HasPrefix(c.Name, pluginPrefix) {
			return v.exitMessage(c.Name, exit)
		}
	}
	return ""
}
