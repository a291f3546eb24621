//go:build linux

package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// provision marks a PVC as bound, whatever it asks for. Its volume is a folder, made when a pod first mounts it.
func (n *node) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) {
	n.reconsider()
	if claim.Status.Phase == corev1.ClaimBound {
		return
	}
	claim = claim.DeepCopy()
	claim.Status.Phase = corev1.ClaimBound
	claim.Status.AccessModes, claim.Status.Capacity = claim.Spec.AccessModes, claim.Spec.Resources.Requests
	go retry(ctx, func() error {
		_, err := n.client.CoreV1().PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return nil // That change has its own event.
		}
		return err
	})
}

func (n *node) reclaim(claim *corev1.PersistentVolumeClaim) {
	remove(n.claimDir(claim.UID))
}
