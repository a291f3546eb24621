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

// addContainers adds the template's containers. Later stages append to their
// lists, so none shares a list with the template.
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
		b.addScript(&s.Containers[0], script.Source)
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

func (b *builder) mainContainers() []corev1.Container {
	var main *corev1.Container
	switch t := b.Template; {
	case t.Container != nil:
		main = t.Container.DeepCopy()
	case t.Script != nil:
		if main = t.Script.DeepCopy(); t.Script.Source != "" {
			main.Args = append(main.Args, scriptPath)
		}
	case t.CallsOut():
		main = new(b.helperDefaults(b.restricted()))
		main.Image = b.Config.HelperImage
	case t.ContainerSet != nil:
		var members []corev1.Container
		for _, m := range t.ContainerSet.Containers {
			c := m.DeepCopy()
			c.Name = cmp.Or(c.Name, mainName)
			c.VolumeMounts = append(c.VolumeMounts, t.ContainerSet.VolumeMounts...)
			members = append(members, *c)
			b.layout.Members = append(b.layout.Members, c.Name)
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
			addMounts(c, mirrored)
		}
		containers = append(containers, *c)
	}
	return containers
}

// addMounts passes over those whose path the container uses already.
func addMounts(c *corev1.Container, mounts []corev1.VolumeMount) {
	for _, m := range mounts {
		if !slices.ContainsFunc(c.VolumeMounts, func(own corev1.VolumeMount) bool { return own.MountPath == m.MountPath }) {
			c.VolumeMounts = append(c.VolumeMounts, m)
		}
	}
}

// addVolumes adds all of the template's volumes, and those of the workflow's that a container uses.
func (b *builder) addVolumes() error {
	s := &b.pod.Spec
	s.Volumes = append(s.Volumes, b.Template.Volumes...)
	offered := slices.Concat(b.Spec.Volumes, b.Workflow.Status.PersistentVolumeClaims)
	for c := range allContainers(s) {
		var used []string
		for _, m := range c.VolumeMounts {
			used = append(used, m.Name)
		}
		for _, d := range c.VolumeDevices {
			used = append(used, d.Name)
		}
		for _, name := range used {
			if hasVolume(s, name) {
				continue
			}
			if i := slices.IndexFunc(offered, func(v corev1.Volume) bool { return v.Name == name }); i >= 0 {
				s.Volumes = append(s.Volumes, offered[i])
			} else if v, ok := b.argoVolume(name); ok {
				s.Volumes = append(s.Volumes, v)
			} else {
				return fmt.Errorf("volume '%s' not found in workflow spec", name)
			}
		}
	}
	b.showArgoVolumesToPatches()
	return nil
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
