package pod

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const (
	ownTokenVolume = "oarlock-token"
	// pluginGrace is short, since many plugins ignore SIGTERM, and have nothing left to do by then.
	pluginGrace = int64(2)
)

// runsInAgent reports whether Argo gives the template no pod of its own, and runs it in the workflow's agent pod.
func (b *builder) runsInAgent() bool { return b.Template.HTTP != nil || b.Template.Plugin != nil }

// stripForCall drops what Argo does not apply to its agent pod.
func (b *builder) stripForCall() {
	t, w := *b.Template, *b.Spec
	t.InitContainers, t.Sidecars, t.Volumes, t.Daemon = nil, nil, nil, nil
	t.PodSpecPatch, t.PodResources, t.ResourceClaims = "", nil, nil
	w.PodResources, w.ResourceClaims = nil, nil
	if b.Config.Argo.AgentGoesUnpatched {
		w.PodSpecPatch = ""
	}
	b.Template, b.Spec = &t, &w
}

// placeAgentPatches deals with the containers that the workflow's podSpecPatch names beside main, in the pod of an HTTP or plugin template.
// One that has an image and is no plugin is a new sidecar. Any other is a patch for a plugin, which this pod may not have.
func (b *builder) placeAgentPatches() {
	s := &b.pod.Spec
	for _, c := range s.Containers {
		isPlugin := slices.ContainsFunc(b.Plugins, func(p spec.ExecutorPlugin) bool { return p.Spec.Sidecar.Container.Name == c.Name })
		switch {
		case c.Name == mainName:
		case isPlugin || c.Image == "":
			b.helperPatches[c.Name] = c
		default:
			c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			s.InitContainers = append(s.InitContainers, c)
		}
	}
	s.Containers = slices.DeleteFunc(s.Containers, func(c corev1.Container) bool { return c.Name != mainName })
}

// wrapCall is wrap for a template that calls out.
func (b *builder) wrapCall() error {
	if err := b.addCall(); err != nil {
		return err
	}
	inputs, err := b.resourceInputs()
	if err == nil && len(b.pod.Spec.Containers) > 1 {
		err = b.wrapCommands(nil, inputs, nil, false)
	}
	if err != nil || inputs == nil {
		return err
	}
	return b.addLoader(inputs)
}

// resourceInputs puts a resource template's input artifacts at their paths, where its flags and KUBECONFIG can name them.
// A manifest that is the only input needs no init container, since the step fetches it.
func (b *builder) resourceInputs() (*transfer, error) {
	if r := b.Template.Resource; r == nil || r.ManifestFrom != nil && len(b.Template.Inputs.Artifacts) == 1 {
		return nil, nil
	}
	return b.inputs()
}

// addCall makes oarlock-io the main container of a resource, HTTP, data or plugin template.
func (b *builder) addCall() error {
	call, err := b.call()
	if err != nil {
		return err
	}
	b.layout.Call, b.layout.Outputs = b.Template.NodeType(), slices.Clone(b.Template.Outputs.Parameters)
	main := b.lead()
	main.Image, main.Command, main.Args = b.Config.HelperImage, []string{ioPath}, nil
	if call.Plugin != nil {
		if call.Plugin.Plugins, err = b.addPlugins(); err != nil {
			return err
		}
	}
	if err := b.addArtifactPlugins(job.Job{Call: call}); err != nil {
		return err
	}
	if b.executorAccount() != "" {
		b.mountToken(main, tokenVolume, b.executorAccount())
	} else if call.Plugin != nil {
		b.mountOwnToken(main)
	}
	var task wire.Task
	b.deliverFrom(main, &task, false)
	call.Deliver, call.MessagePath = *task.Deliver, main.TerminationMessagePath
	return b.giveJob(main, job.Job{Call: call})
}

func (b *builder) call() (c *job.Call, err error) {
	t := b.Template
	c = &job.Call{HTTP: t.HTTP, ResultUsed: b.CaptureResult}
	switch {
	case t.Resource != nil:
		c.Resource, err = b.resourceCall()
	case t.Data != nil:
		if c.Data = new(*t.Data); t.Data.Source.ArtifactPaths == nil {
			return nil, errors.New("the data template has no source")
		}
		c.Data.Source.ArtifactPaths, err = b.located(*t.Data.Source.ArtifactPaths)
	case t.Plugin != nil:
		// A plugin sees the template as Argo would show it.
		c.Plugin = &job.PluginCall{}
		c.Plugin.Template, err = json.Marshal(spec.Template{Name: t.Name, Annotations: t.Annotations, Metadata: t.Metadata, Inputs: t.Inputs, Outputs: t.Outputs, Plugin: t.Plugin})
	}
	if err == nil {
		c.Log, err = b.log(mainName)
	}
	return c, err
}

func (b *builder) located(a storage.Artifact) (_ *storage.Artifact, err error) {
	if a.Location, err = a.Within(b.Store); err != nil {
		return nil, fmt.Errorf("artifact %s: %w", a.Name, err)
	}
	return &a, nil
}

func (b *builder) resourceCall() (*job.ResourceCall, error) {
	call := &job.ResourceCall{Resource: *b.Template.Resource}
	for _, p := range b.Template.Outputs.Parameters {
		if from := p.ValueFrom; from != nil && from.JSONPath+from.JQFilter != "" {
			call.Outputs = append(call.Outputs, job.Query{Name: p.Name, JSONPath: from.JSONPath, JQFilter: from.JQFilter, Default: string(*cmp.Or(from.Default, new(api.Text)))})
		}
	}
	if from := call.ManifestFrom; from != nil {
		input := storage.Find(b.Template.Inputs.Artifacts, cmp.Or(from.Artifact, &storage.Artifact{}).Name)
		if input == nil {
			return nil, errors.New("manifestFrom names no input artifact")
		}
		manifest, err := b.located(*input)
		call.ManifestFrom = &job.ManifestFrom{Artifact: manifest}
		return call, err
	}
	return call, nil
}

// addPlugins runs each plugin beside the helper. A plugin gets no token but that of its own account.
func (b *builder) addPlugins() (plugins []job.Plugin, err error) {
	if len(b.Plugins) == 0 {
		return nil, errors.New("no executor plugin is installed in the workflow's namespace or the controller's")
	}
	s := &b.pod.Spec
	s.AutomountServiceAccountToken, s.TerminationGracePeriodSeconds = new(false), new(pluginGrace)
	if b.Spec.SecurityContext == nil {
		s.SecurityContext = withPluginUser(s.SecurityContext)
	}
	prepare := &job.Prepare{}
	for i, plugin := range b.Plugins {
		c := plugin.Spec.Sidecar.Container.DeepCopy()
		if patch, ok := b.helperPatches[c.Name]; ok {
			if *c, err = overlay(*c, patch); err != nil {
				return nil, fmt.Errorf("podSpecPatch of container %q: %w", patch.Name, err)
			}
		}
		if len(c.Ports) == 0 || c.Name == mainName || c.Name == initName {
			return nil, fmt.Errorf("the container of plugin %s needs a port, and a name other than main and init", plugin.Name)
		}
		c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: sharedVolume, MountPath: wire.SharedDir, SubPath: c.Name, ReadOnly: true})
		if plugin.Spec.Sidecar.AutomountServiceAccountToken {
			b.mountToken(c, fmt.Sprintf("plugin-token-%d", i), plugin.Name+"-executor-plugin")
		}
		s.InitContainers = append(s.InitContainers, *c)
		prepare.Tokens, plugins = append(prepare.Tokens, c.Name), append(plugins, job.Plugin{Container: c.Name, Port: c.Ports[0].ContainerPort})
	}
	b.addEmptyDir(sharedVolume)
	b.lead().VolumeMounts = append(b.lead().VolumeMounts, sharedMount)
	issuer, err := b.ioContainer(initName, &transfer{Job: job.Job{Prepare: prepare}}, b.restricted())
	s.InitContainers = slices.Insert(s.InitContainers, 0, issuer)
	return plugins, err
}

// withPluginUser fills in the settings of Argo's agent pod, on which a plugin that names no user relies.
func withPluginUser(own *corev1.PodSecurityContext) *corev1.PodSecurityContext {
	context := *cmp.Or(own, &corev1.PodSecurityContext{})
	if context.RunAsUser == nil {
		context.RunAsUser, context.RunAsNonRoot = new(defaultNonRoot), cmp.Or(context.RunAsNonRoot, new(true))
	}
	context.SeccompProfile = cmp.Or(context.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	return &context
}

// mountOwnToken gives one container what the API server would have given them all.
func (b *builder) mountOwnToken(c *corev1.Container) {
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: ownTokenVolume, MountPath: wire.CredentialsDir, ReadOnly: true})
	b.pod.Spec.Volumes = append(b.pod.Spec.Volumes, corev1.Volume{Name: ownTokenVolume, VolumeSource: corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}, Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
		}},
	}})
}
