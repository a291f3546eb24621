package pod

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Argo adds volumes of its own to every pod (spec.ArgoVolumes), and workflows mount them, or resize them with
// podSpecPatch. A pod of Oarlock's gets one of them only if some container mounts it, or if it would have no emptyDir.

// tmpVolume is the temporary folder of Argo's helpers.
const tmpVolume = "tmp-dir-argo"

// addVolumes adds all of the template's volumes, and those of the workflow's and of Argo's that a container uses.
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
			} else if !addArgoVolume(s, name, b.tokens) {
				return fmt.Errorf("volume '%s' not found in workflow spec", name)
			}
		}
	}
	// A patch that names one of Argo's volumes needs something to merge with.
	for _, name := range spec.ArgoVolumes {
		if b.patches.mention(name) && !hasVolume(s, name) {
			addArgoVolume(s, name, b.tokens)
		}
	}
	return nil
}

// addArgoVolume adds the volume that Argo would have under a name, and reports whether there is one.
// All but the executor's token are empty folders here.
func addArgoVolume(s *corev1.PodSpec, name string, t tokens) bool {
	switch {
	case name == spec.TokenVolume && t.executorAccount != "":
		addVolume(s, name, t.source(t.executorAccount))
	case name != spec.TokenVolume && slices.Contains(spec.ArgoVolumes, name):
		addEmptyDir(s, name)
	default:
		return false
	}
	return true
}

// shareArgoFolder mounts wire.SharedDir in every container, also in those that oarlock-exec does not wrap.
func shareArgoFolder(s *corev1.PodSpec) {
	addEmptyDir(s, sharedVolume)
	for c := range allContainers(s) {
		addMounts(c, sharedMount)
	}
}

// finishVolumes makes the volumes agree with the mounts, once the patches and the helpers have added theirs.
// secrets are those that the step's artifacts use.
func finishVolumes(s *corev1.PodSpec, secrets []*storage.Selector) {
	// Workflows with large artifacts patch tmpVolume to give the helpers more room, so it takes the place of the scratch volume.
	movesScratch := hasVolume(s, tmpVolume) && hasVolume(s, scratchVolume)
	mounted := map[string]bool{}
	for c := range allContainers(s) {
		for i, m := range c.VolumeMounts {
			if movesScratch && m.Name == scratchVolume {
				c.VolumeMounts[i].Name = tmpVolume
			}
			mounted[c.VolumeMounts[i].Name] = true
		}
	}
	s.Volumes = slices.DeleteFunc(s.Volumes, func(v corev1.Volume) bool {
		return !mounted[v.Name] && (v.Name == scratchVolume || slices.Contains(spec.ArgoVolumes, v.Name))
	})
	// Argo names a volume after each of the Secrets, so a patch may mount one without declaring it.
	for _, secret := range secrets {
		if mounted[secret.Name] && !hasVolume(s, secret.Name) {
			addVolume(s, secret.Name, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret.Name}})
		}
	}
	// The cluster autoscaler does not evict a pod with local storage, which all of Argo's pods have.
	// A volume that nothing mounts costs the kubelet nothing.
	if !slices.ContainsFunc(s.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil && v.EmptyDir.Medium == "" }) {
		addEmptyDir(s, sharedVolume)
	}
}

func hasVolume(s *corev1.PodSpec, name string) bool {
	return slices.ContainsFunc(s.Volumes, func(v corev1.Volume) bool { return v.Name == name })
}

func addVolume(s *corev1.PodSpec, name string, source corev1.VolumeSource) {
	s.Volumes = append(s.Volumes, corev1.Volume{Name: name, VolumeSource: source})
}

// addEmptyDir adds an empty folder, unless the pod has a volume of that name.
func addEmptyDir(s *corev1.PodSpec, name string) {
	if !hasVolume(s, name) {
		addVolume(s, name, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	}
}
