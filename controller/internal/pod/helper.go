package pod

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const (
	helperPath = "/usr/local/bin/" + wire.Program

	sharedVolume = "var-run-argo"
	imageVolume  = "oarlock-helper"
	imageMount   = "/oarlock-helper"
	tokenVolume  = spec.TokenVolume

	// annotationTokenName, on a service account, names the Secret that holds its token.
	annotationTokenName = "workflows.argoproj.io/service-account-token.name"
)

var sharedMount = corev1.VolumeMount{Name: sharedVolume, MountPath: wire.SharedDir}

// bringHelper gets oarlock-exec into the pod, by way of the inputs' container or the outputs' if there
// is one. It returns its path in a container that has the mounts.
func (b *builder) bringHelper(inputs, outputs *transfer) (program string, mounts []corev1.VolumeMount, err error) {
	if b.Config.HelperImage == "" {
		return "", nil, errors.New("this step needs oarlock-exec, and the controller has no --helper-image")
	}
	s := &b.pod.Spec
	b.addEmptyDir(sharedVolume)
	switch {
	case b.Config.ImageVolumes:
		s.Volumes = append(s.Volumes, corev1.Volume{Name: imageVolume, VolumeSource: corev1.VolumeSource{
			Image: &corev1.ImageVolumeSource{Reference: b.Config.HelperImage, PullPolicy: b.helperPullPolicy()},
		}})
		return imageMount + helperPath, []corev1.VolumeMount{sharedMount, {Name: imageVolume, MountPath: imageMount, ReadOnly: true}}, nil
	case inputs != nil:
		inputs.Prepare.Install = true
	case outputs != nil && b.Node.FailedPodRestarts == 0:
		b.layout.LateInstall = true
	default:
		var install corev1.Container
		install, err = b.helperContainer(initName, b.restricted(), helperPath, wire.CommandInstall)
		s.InitContainers = slices.Insert(s.InitContainers, 0, install)
	}
	return path.Join(wire.SharedDir, wire.Program), []corev1.VolumeMount{sharedMount}, err
}

// addRelay adds a container to deliver the report, so that the executor's token stays out of the user's.
func (b *builder) addRelay(progress bool) error {
	relay, err := b.helperContainer(waitName, b.restricted(), helperPath, wire.CommandRelay)
	b.makeReporter(&relay, progress)
	b.pod.Spec.Containers = append(b.pod.Spec.Containers, relay)
	return err
}

// makeReporter has the wait container deliver the report.
func (b *builder) makeReporter(c *corev1.Container, progress bool) {
	task := wire.Task{Container: waitName, MessagePath: c.TerminationMessagePath, Grace: gracePeriod(b.pod)}
	b.deliverFrom(c, &task, progress)
	if c.Command[0] == ioPath {
		b.showExits(c)
	}
	c.Env = append(c.Env, corev1.EnvVar{Name: wire.EnvTask, Value: task.Encode()})
	if account := b.executorAccount(); account != "" {
		b.mountToken(c, tokenVolume, account)
	}
	b.layout.Followers = append(b.layout.Followers, waitName)
}

// mountToken gives a container the token of another service account than the pod's.
func (b *builder) mountToken(c *corev1.Container, volume, account string) {
	addMounts(c, []corev1.VolumeMount{{Name: volume, MountPath: wire.CredentialsDir, ReadOnly: true}})
	if s := &b.pod.Spec; !hasVolume(s, volume) {
		s.Volumes = append(s.Volumes, b.tokenSecretVolume(volume, account))
	}
}

func (b *builder) tokenSecretVolume(volume, account string) corev1.Volume {
	secret := account + ".service-account-token"
	if b.ServiceAccount != nil {
		if found := b.ServiceAccount(account); found != nil && len(found.Secrets) > 0 {
			secret = found.Secrets[0].Name
		} else if found != nil {
			secret = cmp.Or(found.Annotations[annotationTokenName], secret)
		}
	}
	// Small outputs need no token, and for large ones an error is better than a pod that never starts.
	return corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret, Optional: new(true)}}}
}

// helperDefaults takes what it can from the executor setting.
func (b *builder) helperDefaults(context *corev1.SecurityContext) corev1.Container {
	c := corev1.Container{ImagePullPolicy: b.helperPullPolicy()}
	if e := b.Config.Executor; e != nil {
		c.Resources, c.SecurityContext, c.Env = e.Resources, e.SecurityContext, slices.Clone(e.Env)
	}
	c.SecurityContext = cmp.Or(c.SecurityContext, context)
	return c
}

// helperContainer takes from the executor setting and from podSpecPatch all but what to run.
func (b *builder) helperContainer(name string, context *corev1.SecurityContext, command ...string) (corev1.Container, error) {
	c := b.helperDefaults(context)
	b.addEmptyDir(sharedVolume)
	c.Name, c.VolumeMounts = name, []corev1.VolumeMount{sharedMount}
	if patch, ok := b.helperPatches[name]; ok {
		var err error
		if c, err = overlay(c, patch); err != nil {
			return c, fmt.Errorf("podSpecPatch of container %q: %w", name, err)
		}
		if user := c.SecurityContext.RunAsUser; user != nil && *user == 0 {
			c.SecurityContext.RunAsNonRoot = nil
		}
	}
	c.Image, c.Command, c.Args = b.Config.HelperImage, command, nil
	return c, nil
}

func (b *builder) helperPullPolicy() corev1.PullPolicy {
	if e := b.Config.Executor; e != nil {
		return cmp.Or(b.Config.HelperPullPolicy, e.ImagePullPolicy)
	}
	return b.Config.HelperPullPolicy
}
