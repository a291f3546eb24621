package pod

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/wire"
)

const (
	helperPath = "/usr/local/bin/" + wire.Program
	// helperUser is the user of Argo's own helpers, which admission policies may already allow.
	helperUser = int64(8737)

	sharedVolume = "var-run-argo"
	imageVolume  = "oarlock-helper"
	imageMount   = "/oarlock-helper"
	tokenVolume  = "exec-sa-token"
)

var sharedMount = corev1.VolumeMount{Name: sharedVolume, MountPath: wire.SharedDir}

// bringHelper gets oarlock-exec into the pod. It returns its path in a container that has the mounts.
func (b *builder) bringHelper() (program string, mounts []corev1.VolumeMount, err error) {
	if b.Config.HelperImage == "" {
		return "", nil, errors.New("this step needs oarlock-exec, and the controller has no --helper-image")
	}
	s := &b.pod.Spec
	if !slices.ContainsFunc(s.Volumes, func(v corev1.Volume) bool { return v.Name == sharedVolume }) {
		s.Volumes = append(s.Volumes, corev1.Volume{
			Name: sharedVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}},
		})
	}
	if b.Config.ImageVolumes {
		s.Volumes = append(s.Volumes, corev1.Volume{Name: imageVolume, VolumeSource: corev1.VolumeSource{
			Image: &corev1.ImageVolumeSource{Reference: b.Config.HelperImage, PullPolicy: b.helperPullPolicy()},
		}})
		return imageMount + helperPath, []corev1.VolumeMount{sharedMount, {Name: imageVolume, MountPath: imageMount, ReadOnly: true}}, nil
	}
	install, err := b.helperContainer(initName, wire.CommandInstall)
	s.InitContainers = slices.Insert(s.InitContainers, 0, install)
	return path.Join(wire.SharedDir, wire.Program), []corev1.VolumeMount{sharedMount}, err
}

// addRelay adds a container to deliver the report, so that the executor's token stays out of the user's.
func (b *builder) addRelay(progress bool) error {
	relay, err := b.helperContainer(waitName, wire.CommandRelay)
	if err != nil {
		return err
	}
	task := wire.Task{Container: waitName, MessagePath: relay.TerminationMessagePath}
	b.deliverFrom(&relay, &task, progress)
	relay.Env = append(relay.Env, corev1.EnvVar{Name: wire.EnvTask, Value: task.Encode()})
	relay.VolumeMounts = append(relay.VolumeMounts, corev1.VolumeMount{Name: tokenVolume, MountPath: wire.CredentialsDir, ReadOnly: true})
	s := &b.pod.Spec
	s.Containers = append(s.Containers, relay)
	s.Volumes = append(s.Volumes, corev1.Volume{Name: tokenVolume, VolumeSource: corev1.VolumeSource{
		// Small outputs need no token, and for large ones an error is better than a pod that never starts.
		Secret: &corev1.SecretVolumeSource{SecretName: b.executorAccount() + ".service-account-token", Optional: new(true)},
	}})
	b.layout.Followers = append(b.layout.Followers, waitName)
	return nil
}

// helperContainer takes from the executor setting and from podSpecPatch all but what to run.
func (b *builder) helperContainer(name, command string) (corev1.Container, error) {
	c := corev1.Container{Name: name, ImagePullPolicy: b.helperPullPolicy(), VolumeMounts: []corev1.VolumeMount{sharedMount}}
	if e := b.Config.Executor; e != nil {
		c.Resources, c.SecurityContext, c.Env = e.Resources, e.SecurityContext, slices.Clone(e.Env)
	}
	c.SecurityContext = cmp.Or(c.SecurityContext, b.restricted())
	if patch, ok := b.helperPatches[name]; ok {
		var err error
		if c, err = overlay(c, patch); err != nil {
			return c, fmt.Errorf("podSpecPatch of container %q: %w", name, err)
		}
		if user := c.SecurityContext.RunAsUser; user != nil && *user == 0 {
			c.SecurityContext.RunAsNonRoot = nil
		}
	}
	c.Image, c.Command, c.Args = b.Config.HelperImage, []string{helperPath, command}, nil
	return c, nil
}

func (b *builder) helperPullPolicy() corev1.PullPolicy {
	if e := b.Config.Executor; e != nil {
		return cmp.Or(b.Config.HelperPullPolicy, e.ImagePullPolicy)
	}
	return b.Config.HelperPullPolicy
}

// restricted meets the strictest Pod Security level. It names a user, since the
// helper image may have none, and prefers the step's, which the cluster must accept anyway.
func (b *builder) restricted() *corev1.SecurityContext {
	var ofPod, ofLead int64
	if sc := b.pod.Spec.SecurityContext; sc != nil && sc.RunAsUser != nil {
		ofPod = *sc.RunAsUser
	}
	if sc := find(b.pod.Spec.Containers, b.layout.lead()).SecurityContext; sc != nil && sc.RunAsUser != nil {
		ofLead = *sc.RunAsUser
	}
	return &corev1.SecurityContext{
		RunAsUser:                new(cmp.Or(ofPod, ofLead, helperUser)),
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}
