package pod

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Argo adds volumes of its own to a pod, and workflows mount them, or resize them with podSpecPatch.
// A pod of ours gets one of them only if some container mounts it, or if it would have no emptyDir.

// tmpVolume is the temporary folder of Argo's helpers.
const tmpVolume = "tmp-dir-argo"

// argoVolume returns the volume that Argo would have under a name. All but the token are empty folders here.
func (b *builder) argoVolume(name string) (corev1.Volume, bool) {
	if name != tokenVolume {
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}, slices.Contains(spec.ArgoVolumes, name)
	}
	if account := b.executorAccount(); account != "" {
		return b.tokenSecretVolume(name, account), true
	}
	return corev1.Volume{}, false
}

// showArgoVolumesToPatches adds the volumes that a patch names, so that it has something to merge with.
func (b *builder) showArgoVolumesToPatches() {
	s := &b.pod.Spec
	for _, name := range spec.ArgoVolumes {
		if !strings.Contains(b.Spec.PodSpecPatch, name) && !strings.Contains(b.Template.PodSpecPatch, name) || hasVolume(s, name) {
			continue
		}
		if v, ok := b.argoVolume(name); ok {
			s.Volumes = append(s.Volumes, v)
		}
	}
}

// finishVolumes makes the volumes agree with the mounts, once the patches and the helpers have added theirs.
func (b *builder) finishVolumes() error {
	s := &b.pod.Spec
	b.shareArgoFolder()
	// Workflows with large artifacts patch this volume to give the helpers more room.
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
	// Argo names a volume after each Secret that the step's artifacts use.
	for _, secret := range b.artifactSecrets() {
		if mounted[secret.Name] && !hasVolume(s, secret.Name) {
			s.Volumes = append(s.Volumes, corev1.Volume{Name: secret.Name, VolumeSource: corev1.VolumeSource{
				Secret: &corev1.SecretVolumeSource{SecretName: secret.Name},
			}})
		}
	}
	// The cluster autoscaler spares a pod with local storage, as all of Argo's have. A volume that nothing mounts costs the kubelet nothing.
	if !slices.ContainsFunc(s.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil && v.EmptyDir.Medium == "" }) {
		b.addEmptyDir(sharedVolume)
	}
	return nil
}

func (b *builder) artifactSecrets() (secrets []*storage.Selector) {
	if b.Store != nil {
		secrets = b.Store.Secrets()
	}
	for _, a := range slices.Concat(b.Template.Inputs.Artifacts, b.Template.Outputs.Artifacts) {
		secrets = append(secrets, a.Secrets()...)
	}
	return secrets
}

func hasVolume(s *corev1.PodSpec, name string) bool {
	return slices.ContainsFunc(s.Volumes, func(v corev1.Volume) bool { return v.Name == name })
}
