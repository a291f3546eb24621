package pod

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// This file builds the pod of a resource, HTTP, data or plugin template, whose main container is oarlock-io.

// pluginGrace is short, since many plugins ignore SIGTERM, and have nothing left to do by then.
const pluginGrace = int64(2)

// runsInAgent reports whether Argo gives the template no pod of its own, and runs it in the workflow's agent pod.
// Oarlock gives it a pod, with only the settings that the agent pod would have had.
func runsInAgent(t *spec.Template) bool { return t.HTTP != nil || t.Plugin != nil }

// asAgentPod returns a request without the fields that Argo does not apply to its agent pod.
func asAgentPod(r Request) Request {
	t, w := *r.Template, *r.Spec
	t.InitContainers, t.Sidecars, t.Volumes, t.Daemon = nil, nil, nil, nil
	t.PodSpecPatch, t.PodResources, t.ResourceClaims = "", nil, nil
	w.PodResources, w.ResourceClaims = nil, nil
	if r.Config.Argo.AgentGoesUnpatched {
		w.PodSpecPatch = ""
	}
	r.Template, r.Spec = &t, &w
	return r
}

// addCallHelpers is addHelpers for these templates.
func (b *builder) addCallHelpers() (err error) {
	if err := b.addCall(); err != nil {
		return err
	}
	// A resource template's input artifacts go to their paths, where its flags and KUBECONFIG can name them.
	// If the manifest is the only one, the main container fetches it, which spares an init container.
	var work helperWork
	if r := b.Template.Resource; r != nil && (r.ManifestFrom == nil || len(b.Template.Inputs.Artifacts) != 1) {
		work.inputs, err = b.addInputs()
	}
	if err == nil && len(b.pod.Spec.Containers) > 1 {
		err = b.wrapCommands(work)
	}
	if err != nil {
		return err
	}
	return b.helpers.addLoader(work.inputs)
}

// addCall has oarlock-io do the template's work in the main container, and deliver the report from there.
func (b *builder) addCall() error {
	call, err := newCall(b.Template, b.Store)
	if err != nil {
		return err
	}
	call.ResultUsed = b.CaptureResult
	if call.Log, err = b.transfers.log(mainName); err != nil {
		return err
	}
	b.pod.Call, b.pod.Outputs = b.Template.NodeType(), slices.Clone(b.Template.Outputs.Parameters)
	s, main := &b.pod.Spec, b.pod.lead()
	main.Image, main.Command, main.Args = b.Config.HelperImage, []string{ioPath}, nil
	if call.Plugin != nil {
		if b.Spec.SecurityContext == nil {
			s.SecurityContext = withPluginUser(s.SecurityContext)
		}
		if call.Plugin.Plugins, err = b.helpers.addExecutorPlugins(b.Plugins); err != nil {
			return err
		}
	}
	if err := b.helpers.addArtifactPlugins(job.Job{Call: call}); err != nil {
		return err
	}
	if account := b.tokens.executorAccount; account != "" {
		b.tokens.mount(s, main, spec.TokenVolume, account)
	} else if call.Plugin != nil {
		mountOwnToken(s, main)
	}
	call.Deliver, call.MessagePath = *b.deliverFrom(main), main.TerminationMessagePath
	return b.helpers.giveJob(main, job.Job{Call: call})
}

// newCall describes a template's work to oarlock-io. It has a case for each of spec.TemplateTypes that calls out.
// store completes the location of an artifact that has only a key.
func newCall(t *spec.Template, store *storage.Location) (c *job.Call, err error) {
	c = &job.Call{}
	switch {
	case t.Resource != nil:
		c.Resource, err = resourceCall(t, store)
	case t.Data != nil:
		if t.Data.Source.ArtifactPaths == nil {
			return nil, errors.New("the data template has no source")
		}
		c.Data = new(*t.Data)
		c.Data.Source.ArtifactPaths, err = located(*t.Data.Source.ArtifactPaths, store)
	case t.HTTP != nil:
		c.HTTP = t.HTTP
	case t.Plugin != nil:
		// A plugin is sent the fields of the template that Argo would send it.
		sent := spec.Template{Name: t.Name, Annotations: t.Annotations, Metadata: t.Metadata, Inputs: t.Inputs, Outputs: t.Outputs}
		sent.Plugin = t.Plugin
		c.Plugin = &job.PluginCall{}
		c.Plugin.Template, err = json.Marshal(sent)
	}
	return c, err
}

// located returns a copy of an artifact whose location is complete.
func located(a storage.Artifact, store *storage.Location) (_ *storage.Artifact, err error) {
	if a.Location, err = a.Within(store); err != nil {
		return nil, fmt.Errorf("artifact %s: %w", a.Name, err)
	}
	return &a, nil
}

func resourceCall(t *spec.Template, store *storage.Location) (*job.ResourceCall, error) {
	call := &job.ResourceCall{Resource: *t.Resource}
	for _, p := range t.Outputs.Parameters {
		if from := p.ValueFrom; from != nil && from.JSONPath+from.JQFilter != "" {
			query := job.Query{Name: p.Name, JSONPath: from.JSONPath, JQFilter: from.JQFilter, Default: string(ptr.Deref(from.Default, ""))}
			call.Outputs = append(call.Outputs, query)
		}
	}
	if from := call.ManifestFrom; from != nil {
		input := storage.Find(t.Inputs.Artifacts, cmp.Or(from.Artifact, &storage.Artifact{}).Name)
		if input == nil {
			return nil, errors.New("manifestFrom names no input artifact")
		}
		manifest, err := located(*input, store)
		call.ManifestFrom = &job.ManifestFrom{Artifact: manifest}
		return call, err
	}
	return call, nil
}

// addExecutorPlugins runs each plugin as a native sidecar, and returns where oarlock-io can reach them.
// A plugin gets no service account's token but that of its own account.
func (h *helpers) addExecutorPlugins(plugins []spec.ExecutorPlugin) (addresses []job.Plugin, err error) {
	if len(plugins) == 0 {
		return nil, errors.New("no executor plugin is installed in the workflow's namespace or the controller's")
	}
	s := &h.pod.Spec
	s.AutomountServiceAccountToken, s.TerminationGracePeriodSeconds = new(false), new(pluginGrace)
	prepare := &job.Prepare{}
	for i, plugin := range plugins {
		c := plugin.Spec.Sidecar.Container.DeepCopy()
		if err := h.patches.applyToHelper(c, c.Name); err != nil {
			return nil, err
		}
		if len(c.Ports) == 0 || c.Name == mainName || c.Name == initName {
			return nil, fmt.Errorf("the container of plugin %s needs a port, and a name other than main and init", plugin.Name)
		}
		c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		ownFolder := corev1.VolumeMount{Name: sharedVolume, MountPath: wire.SharedDir, SubPath: c.Name, ReadOnly: true}
		c.VolumeMounts = append(c.VolumeMounts, ownFolder)
		if plugin.Spec.Sidecar.AutomountServiceAccountToken {
			h.tokens.mount(s, c, fmt.Sprintf("plugin-token-%d", i), plugin.Name+"-executor-plugin")
		}
		s.InitContainers = append(s.InitContainers, *c)
		prepare.Tokens = append(prepare.Tokens, c.Name)
		addresses = append(addresses, job.Plugin{Container: c.Name, Port: c.Ports[0].ContainerPort})
	}
	main := h.pod.lead()
	main.VolumeMounts = append(main.VolumeMounts, sharedMount)
	// This init container writes into each plugin's folder the token by which the plugin knows its caller.
	issuer, err := h.ioContainer(initName, &transfer{Job: job.Job{Prepare: prepare}}, h.pod.restricted())
	s.InitContainers = slices.Insert(s.InitContainers, 0, issuer)
	return addresses, err
}

// withPluginUser fills in the security context of Argo's agent pod, on which a plugin that names no user relies.
func withPluginUser(own *corev1.PodSecurityContext) *corev1.PodSecurityContext {
	context := *cmp.Or(own, &corev1.PodSecurityContext{})
	if context.RunAsUser == nil {
		context.RunAsUser, context.RunAsNonRoot = new(defaultNonRoot), cmp.Or(context.RunAsNonRoot, new(true))
	}
	context.SeccompProfile = cmp.Or(context.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	return &context
}
