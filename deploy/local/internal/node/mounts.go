//go:build linux

package node

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/deploy/local/internal/sandbox"
)

// replacement returns the one of the node's Mounts that lies where a pod mounts all of a volume. It then stands for that
// volume in every container, so that the helpers find a step's outputs where the step wrote them.
func (n *node) replacement(pod *corev1.Pod, volume string) (sandbox.Mount, bool) {
	for _, own := range n.Mounts {
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			if c.Image != n.HelperImage && slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
				return m.Name == volume && path.Clean(m.MountPath) == own.Target && m.SubPath+m.SubPathExpr == ""
			}) {
				return own, true
			}
		}
	}
	return sandbox.Mount{}, false
}
