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

// The wait container learns from oarlock-exec that the step has ended. If a container exits before oarlock-exec has run
// in it, only the kubelet knows, and the pod's status looks just as it does during a long upload. So when the wait
// container outlasts the step, the controller tells it which containers have exited, in an annotation that it sees as a file.

const exitedVolume = "oarlock-exited"

// How long the wait container may outlast the step before it is told. Telling costs a write, and a step that
// succeeded has almost surely run oarlock-exec.
const (
	tellAfterFailure = 2 * time.Second
	tellAfterSuccess = 20 * time.Second
)

// showExits lets a container read api.AnnotationExited in wire.ExitedFile.
func (b *builder) showExits(c *corev1.Container) {
	// This list names nobody. It holds the room for the real one, should the annotations be filled to their limit.
	b.pod.Annotations[api.AnnotationExited] = strings.Repeat(",", len(strings.Join(b.layout.mains(), ",")))
	s := &b.pod.Spec
	file := corev1.DownwardAPIVolumeFile{
		Path: path.Base(wire.ExitedFile), FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + api.AnnotationExited + "']"},
	}
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: exitedVolume, MountPath: path.Dir(wire.ExitedFile), ReadOnly: true})
	s.Volumes = append(s.Volumes, corev1.Volume{Name: exitedVolume, VolumeSource: corev1.VolumeSource{
		DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{file}},
	}})
}

// UntoldExits returns the value that a pod's api.AnnotationExited must be given now, or else when to ask again. Both may be zero.
func UntoldExits(p *corev1.Pod, now time.Time) (exited string, recheckAt time.Time) {
	if !anyExited(p) {
		return "", time.Time{}
	}
	l, _ := layoutOf(p)
	v := &view{Pod: p, layout: l, now: now}
	if !v.Saves || v.terminal() || v.exit(waitName) != nil || p.DeletionTimestamp != nil {
		return "", time.Time{}
	}
	end, ended := v.workEnded()
	names := slices.DeleteFunc(slices.Clone(v.mains()), func(name string) bool { return v.exit(name) == nil })
	if exited = strings.Join(names, ","); !ended || exited == "" || exited == p.Annotations[api.AnnotationExited] {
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
