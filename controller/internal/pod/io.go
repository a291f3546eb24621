package pod

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

const (
	ioPath        = "/usr/local/bin/" + job.Program
	scratchVolume = "oarlock-scratch"
	// secretsVolume is followed by the name of the one container that mounts it.
	secretsVolume = "oarlock-secrets-"
)

// ioContainer returns a container in which oarlock-io does a job.
func (b *builder) ioContainer(name string, t *transfer, context *corev1.SecurityContext) (corev1.Container, error) {
	c, err := b.helperContainer(name, context, ioPath)
	if err == nil {
		c.VolumeMounts = append(c.VolumeMounts, t.mounts...)
		err = b.giveJob(&c, t.Job)
	}
	return c, err
}

// giveJob hands a container its job, and the keys of Secrets that the job needs.
func (b *builder) giveJob(c *corev1.Container, j job.Job) error {
	if b.Config.HelperImage == "" {
		return errors.New("this step needs oarlock-io, and the controller has no --helper-image")
	}
	s := &b.pod.Spec
	if onWindows(s) {
		return errors.New("artifacts, archived logs, and resource, HTTP, data and plugin templates need oarlock-io, which does not run on Windows")
	}
	b.addEmptyDir(scratchVolume)
	j.ConnectionTimeouts = b.connectPlugins(c, j.Plugins())
	c.Env = append(c.Env, corev1.EnvVar{Name: job.Env, Value: j.Encode()})
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: scratchVolume, MountPath: job.ScratchDir})
	if sources := keysOf(j); len(sources) > 0 {
		name := secretsVolume + c.Name
		s.Volumes = append(s.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: job.SecretsDir, ReadOnly: true})
	}
	return nil
}

// keysOf makes each key optional: the helper can say what is missing, whereas the kubelet would wait for ever.
func keysOf(j job.Job) (sources []corev1.VolumeProjection) {
	seen := map[string]bool{}
	add := func(s *storage.Selector, file string, configMap bool) {
		if seen[file] {
			return
		}
		seen[file] = true
		of, items := corev1.LocalObjectReference{Name: s.Name}, []corev1.KeyToPath{{Key: s.Key, Path: file}}
		if configMap {
			sources = append(sources, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: of, Items: items, Optional: new(true)}})
		} else {
			sources = append(sources, corev1.VolumeProjection{Secret: &corev1.SecretProjection{LocalObjectReference: of, Items: items, Optional: new(true)}})
		}
	}
	for _, a := range j.Artifacts() {
		for _, s := range a.Secrets() {
			add(s, job.SecretPath(s), false)
		}
		if a.HDFS != nil && a.HDFS.KrbConfigConfigMap.Set() {
			add(a.HDFS.KrbConfigConfigMap, job.ConfigMapPath(a.HDFS.KrbConfigConfigMap), true)
		}
	}
	if j.Call != nil && j.Call.HTTP != nil {
		add(job.TrustedCAs, job.SecretPath(job.TrustedCAs), false)
	}
	return sources
}

func (b *builder) addEmptyDir(name string) {
	if s := &b.pod.Spec; !slices.ContainsFunc(s.Volumes, func(v corev1.Volume) bool { return v.Name == name }) {
		s.Volumes = append(s.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
}
