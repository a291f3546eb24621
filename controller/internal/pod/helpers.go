package pod

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

const (
	execPath = "/usr/local/bin/" + wire.Program
	ioPath   = "/usr/local/bin/" + job.Program

	// sharedVolume holds wire.SharedDir, through which the helpers in a pod's containers talk to each other.
	sharedVolume = "var-run-argo"
	// imageVolume is the helper image itself, in a cluster that has image volumes.
	imageVolume   = "oarlock-helper"
	imageMount    = "/oarlock-helper"
	scratchVolume = "oarlock-scratch"
	// secretsVolume is followed by the name of the one container that mounts it.
	secretsVolume = "oarlock-secrets-"
)

var sharedMount = corev1.VolumeMount{Name: sharedVolume, MountPath: wire.SharedDir}

// helpers makes the containers that Oarlock adds to a pod: those that run oarlock-exec or oarlock-io, and plugins.
type helpers struct {
	pod      *draft
	cfg      *config.Config
	workflow *api.Workflow
	patches  *patches
	tokens   tokens
	// areMain says that the step's main container is itself a helper, and not the author's.
	areMain bool
	// artifactPlugins names the artifact plugins that have been given a container.
	artifactPlugins []string
}

// defaults returns a container with the controller's executor setting. It has the given security context unless
// that setting has one.
func (h *helpers) defaults(context *corev1.SecurityContext) corev1.Container {
	c := corev1.Container{ImagePullPolicy: h.cfg.HelperPullPolicy}
	if e := h.cfg.Executor; e != nil {
		c.ImagePullPolicy = cmp.Or(c.ImagePullPolicy, e.ImagePullPolicy)
		c.Resources, c.SecurityContext, c.Env = e.Resources, e.SecurityContext, slices.Clone(e.Env)
	}
	c.SecurityContext = cmp.Or(c.SecurityContext, context)
	return c
}

// container returns a container that runs a command of the helper image. A podSpecPatch may change all of it except
// the image and the command.
func (h *helpers) container(name string, context *corev1.SecurityContext, command ...string) (corev1.Container, error) {
	c := h.defaults(context)
	addEmptyDir(&h.pod.Spec, sharedVolume)
	c.Name, c.VolumeMounts = name, []corev1.VolumeMount{sharedMount}
	if err := h.patches.applyToHelper(&c, name); err != nil {
		return c, err
	}
	if _, patched := h.patches.ofHelpers[name]; patched && isUser(c.SecurityContext.RunAsUser, 0) {
		c.SecurityContext.RunAsNonRoot = nil
	}
	c.Image, c.Command, c.Args = h.cfg.HelperImage, command, nil
	return c, nil
}

// ioContainer returns a container in which oarlock-io carries out a transfer.
func (h *helpers) ioContainer(name string, t *transfer, context *corev1.SecurityContext) (corev1.Container, error) {
	c, err := h.container(name, context, ioPath)
	if err == nil {
		c.VolumeMounts = append(c.VolumeMounts, t.mounts...)
		err = h.giveJob(&c, t.Job)
	}
	return c, err
}

// addLoader adds the init container that fetches the input artifacts, unless there are none. Only the artifact plugins
// start before it.
func (h *helpers) addLoader(inputs *transfer) error {
	if inputs == nil {
		return nil
	}
	loader, err := h.ioContainer(initName, inputs, h.pod.fileOwner())
	s := &h.pod.Spec
	s.InitContainers = slices.Insert(s.InitContainers, len(h.artifactPlugins), loader)
	return err
}

// giveJob hands a container the job for oarlock-io, and mounts the keys of the Secrets that the job needs.
func (h *helpers) giveJob(c *corev1.Container, j job.Job) error {
	if h.cfg.HelperImage == "" {
		return errors.New("this step needs oarlock-io, and the controller has no --helper-image")
	}
	s := &h.pod.Spec
	if onWindows(s) {
		return errors.New("artifacts, archived logs, and resource, HTTP, data and plugin templates need oarlock-io, " +
			"which does not run on Windows")
	}
	addEmptyDir(s, scratchVolume)
	j.ConnectionTimeouts = h.connectPlugins(c, j.Plugins())
	addEnv(c, job.Env, j.Encode())
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: scratchVolume, MountPath: job.ScratchDir})
	if sources := keysOf(j); len(sources) > 0 {
		name := secretsVolume + c.Name
		addVolume(s, name, corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: job.SecretsDir, ReadOnly: true})
	}
	return nil
}

// keysOf returns the keys of Secrets and ConfigMaps that a job needs, each once. All are optional: the helper can say
// which one is missing, whereas the kubelet would wait for it for ever.
func keysOf(j job.Job) (sources []corev1.VolumeProjection) {
	seen := map[string]bool{}
	add := func(file string, source corev1.VolumeProjection) {
		if !seen[file] {
			seen[file] = true
			sources = append(sources, source)
		}
	}
	addSecret := func(s *storage.Selector) {
		add(job.SecretPath(s), corev1.VolumeProjection{Secret: new(optionalKey(s, job.SecretPath(s)))})
	}
	for _, a := range j.Artifacts() {
		for _, s := range a.Secrets() {
			addSecret(s)
		}
		if a.HDFS != nil && a.HDFS.KrbConfigConfigMap.Set() {
			file := job.ConfigMapPath(a.HDFS.KrbConfigConfigMap)
			add(file, corev1.VolumeProjection{ConfigMap: new(corev1.ConfigMapProjection(optionalKey(a.HDFS.KrbConfigConfigMap, file)))})
		}
	}
	if j.Call != nil && j.Call.HTTP != nil {
		addSecret(job.TrustedCAs)
	}
	return sources
}

// optionalKey projects one key to a file. A ConfigMap's projection has the same fields as a Secret's.
func optionalKey(s *storage.Selector, file string) corev1.SecretProjection {
	return corev1.SecretProjection{
		LocalObjectReference: corev1.LocalObjectReference{Name: s.Name},
		Items:                []corev1.KeyToPath{{Key: s.Key, Path: file}}, Optional: new(true),
	}
}
