//go:build linux

package node

import (
	"context"
	"net/url"
	"os"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/internal/install"
)

// isStub reports whether a pod runs without whatever it names and this cluster lacks. That is decided here, and not in the
// workflow, because only the finished pod shows what its tags, defaults and patches have given it.
func isStub(pod *corev1.Pod) bool { return pod.Labels[install.LabelStub] == "true" }

// stubVolume returns the folder that a stub gets in place of a volume that is not to be had, or "" if it gets the volume.
func (r *run) stubVolume(ctx context.Context, spec corev1.Volume) (string, error) {
	switch {
	case spec.PersistentVolumeClaim != nil:
		// The cache may not yet have a claim that the workflow has just made.
		name := spec.PersistentVolumeClaim.ClaimName
		claim, err := r.node.client.CoreV1().PersistentVolumeClaims(r.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			// Stubs share this folder as they would the claim. No claim has such a UID, so the next node removes it.
			return r.node.claimDir(types.UID(url.PathEscape(r.pod.Namespace + "_" + name))), nil
		}
		return r.node.claimDir(claim.UID), err
	case spec.HostPath != nil:
		kind := *spec.HostPath.Type
		if _, err := os.Stat(spec.HostPath.Path); err == nil || kind == corev1.HostPathDirectoryOrCreate || kind == corev1.HostPathFileOrCreate {
			return "", nil
		}
	case asProjection(spec.VolumeSource) != nil, spec.EmptyDir != nil, spec.Image != nil:
		return "", nil
	}
	return r.onDisk("volumes", spec.Name), nil
}
