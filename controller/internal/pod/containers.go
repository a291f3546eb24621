package pod

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// addContainers adds the template's containers. They are deep copies, because later stages append to their lists.
func (b *builder) addContainers() error {
	s := &b.pod.Spec
	if s.Containers = b.mainContainers(); len(s.Containers) == 0 {
		return errors.New("the template has no container")
	}
	if defaults := b.Config.MainContainer; defaults != nil && !b.Template.CallsOut() {
		for i, c := range s.Containers {
			var err error
			if s.Containers[i], err = overlay(*defaults, c); err != nil {
				return fmt.Errorf("applying the mainContainer setting: %w", err)
			}
		}
	}
	if script := b.Template.Script; script != nil && script.Source != "" {
		b.script.set(&s.Containers[0], script.Source)
	}
	var mirrored []corev1.VolumeMount
	if main := find(s.Containers, mainName); main != nil {
		mirrored = main.VolumeMounts
	}
	s.InitContainers = userContainers(b.Template.InitContainers, mirrored)
	s.Containers = append(s.Containers, userContainers(b.Template.Sidecars, mirrored)...)
	b.usesArgoFolder = !b.Template.CallsOut() && b.mentions(wire.SharedDir)
	b.addVariables()
	return nil
}

// mainContainers returns the containers that do the step's work. It covers each of spec.TemplateTypes that has a pod.
func (b *builder) mainContainers() []corev1.Container {
	var main *corev1.Container
	switch t := b.Template; {
	case t.Container != nil:
		main = t.Container.DeepCopy()
	case t.Script != nil:
		main = t.Script.DeepCopy()
		if t.Script.Source != "" {
			main.Args = append(main.Args, scriptPath)
		}
	case t.CallsOut():
		main = new(b.helpers.defaults(b.pod.restricted()))
		main.Image = b.Config.HelperImage
	case t.ContainerSet != nil:
		var members []corev1.Container
		for _, m := range t.ContainerSet.Containers {
			c := m.DeepCopy()
			c.Name = cmp.Or(c.Name, mainName)
			c.VolumeMounts = append(c.VolumeMounts, t.ContainerSet.VolumeMounts...)
			members = append(members, *c)
			b.pod.Members = append(b.pod.Members, c.Name)
		}
		return members
	default:
		return nil
	}
	main.Name = mainName
	return []corev1.Container{*main}
}

func userContainers(declared []spec.UserContainer, mirrored []corev1.VolumeMount) []corev1.Container {
	var containers []corev1.Container
	for _, d := range declared {
		c := d.DeepCopy()
		if isTrue(d.MirrorVolumeMounts) {
			addMounts(c, mirrored...)
		}
		containers = append(containers, *c)
	}
	return containers
}

// withMounts appends mounts to a list, except those whose path the list already uses.
func withMounts(list []corev1.VolumeMount, mounts ...corev1.VolumeMount) []corev1.VolumeMount {
	for _, m := range mounts {
		if !slices.ContainsFunc(list, func(own corev1.VolumeMount) bool { return own.MountPath == m.MountPath }) {
			list = append(list, m)
		}
	}
	return list
}

func addMounts(c *corev1.Container, mounts ...corev1.VolumeMount) {
	c.VolumeMounts = withMounts(c.VolumeMounts, mounts...)
}

func addEnv(c *corev1.Container, name, value string) {
	c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: value})
}

func find(containers []corev1.Container, name string) *corev1.Container {
	for i := range containers {
		if containers[i].Name == name {
			return &containers[i]
		}
	}
	return nil
}

func allContainers(s *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{s.InitContainers, s.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// isNativeSidecar reports whether an init container runs beside the others, until the kubelet ends it.
func isNativeSidecar(c corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// Argo's executor gives every step some variables, a folder and a umask. Oarlock gives those that make a pod larger or
// slower only to a step that shows a sign of needing them.
