package pod

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const (
	// annotationTokenName, on a service account, names the Secret that holds its token.
	annotationTokenName = "workflows.argoproj.io/service-account-token.name"
	ownTokenVolume      = "oarlock-token"
)

// tokens gives single containers the token of another service account than the pod's.
type tokens struct {
	// executorAccount is the service account that writes the task result, or "" if the pod's own does.
	executorAccount string
	// lookUp is Request.ServiceAccount.
	lookUp func(name string) *corev1.ServiceAccount
}

// executorAccount returns the service account of the first of the executors that names one, or "".
func executorAccount(executors ...*spec.Executor) string {
	for _, e := range executors {
		if e != nil && e.ServiceAccountName != "" {
			return e.ServiceAccountName
		}
	}
	return ""
}

// mount puts an account's token where a Kubernetes client looks for one, by way of the named volume.
func (t tokens) mount(s *corev1.PodSpec, c *corev1.Container, volume, account string) {
	addMounts(c, corev1.VolumeMount{Name: volume, MountPath: wire.CredentialsDir, ReadOnly: true})
	if !hasVolume(s, volume) {
		addVolume(s, volume, t.source(account))
	}
}

// source returns the volume of the Secret that holds an account's token.
func (t tokens) source(account string) corev1.VolumeSource {
	secret := account + ".service-account-token"
	if t.lookUp != nil {
		if found := t.lookUp(account); found != nil && len(found.Secrets) > 0 {
			secret = found.Secrets[0].Name
		} else if found != nil {
			secret = cmp.Or(found.Annotations[annotationTokenName], secret)
		}
	}
	// It is optional, because small outputs need no token. For large ones, an error is better than a pod that never starts.
	return corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret, Optional: new(true)}}
}

// mountOwnToken gives the pod's own token to one container. The API server would give it to all of them.
func mountOwnToken(s *corev1.PodSpec, c *corev1.Container) {
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: ownTokenVolume, MountPath: wire.CredentialsDir, ReadOnly: true})
	addVolume(s, ownTokenVolume, corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}},
		{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
			Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
		}},
	}}})
}
