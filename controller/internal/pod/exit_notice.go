package pod

import (
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// The wait container normally learns from oarlock-exec that the step has ended. But a container can exit before
// oarlock-exec has run in it. Then only the kubelet knows, and the pod's status looks just as it does during a long
// upload. So when the wait container runs on for a while after the step, the controller tells it which containers have
// exited. It does so in an annotation, which the wait container sees as a file.

const exitedVolume = "oarlock-exited"

// These say how long the wait container may run on after the step before it is told. Telling costs a write, and a step
// that succeeded has almost surely run oarlock-exec.
const (
	tellAfterFailure = 2 * time.Second
	tellAfterSuccess = 20 * time.Second
)

// showExits lets a container read api.AnnotationExited in wire.ExitedFile.
func (d *draft) showExits(c *corev1.Container) {
	// This placeholder names no container. It reserves room for the real list, in case the annotations are filled to
	// their limit.
	d.Annotations[api.AnnotationExited] = strings.Repeat(",", len(strings.Join(d.mains(), ",")))
	field := &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + api.AnnotationExited + "']"}
	files := []corev1.DownwardAPIVolumeFile{{Path: path.Base(wire.ExitedFile), FieldRef: field}}
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: exitedVolume, MountPath: path.Dir(wire.ExitedFile), ReadOnly: true})
	addVolume(&d.Spec, exitedVolume, corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: files}})
}

// UntoldExits returns the value that a pod's api.AnnotationExited must be given now, or else when to ask again. Both
// are zero if there is nothing to tell.
func UntoldExits(p *corev1.Pod, now time.Time) (exited string, recheckAt time.Time) {
	if !anyExited(p) {
		return "", time.Time{}
	}
	v, _ := viewOf(p, now)
	if !v.Saves || v.terminal() || v.exit(waitName) != nil || p.DeletionTimestamp != nil {
		return "", time.Time{}
	}
	end, ended := v.workEnded()
	names := slices.DeleteFunc(slices.Clone(v.mains()), v.hasNotExited)
	exited = strings.Join(names, ",")
	if !ended || exited == "" || exited == p.Annotations[api.AnnotationExited] {
		return "", time.Time{}
	}
	due := end.Add(tellAfterSuccess)
	if v.failedMain() != "" {
		due = end.Add(tellAfterFailure)
	}
	if now.Before(due) {
		return "", due
	}
	return exited, time.Time{}
}
