//go:build linux

package node

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// fullReportDelay is how long a pod waits for room before its status says so. In a burst most get it sooner.
	fullReportDelay = 2 * time.Second
	// rebindDelay is the longest wait after a failed binding. The usual cause is a change, which ends the wait.
	rebindDelay = time.Second
)

// schedule returns when the pod is bound to this node, or never will be. If it is, the worker holds room for it.
func (w *worker) schedule() (bound bool) {
	for w.ctx.Err() == nil {
		changed := w.node.nextChange()
		pod := w.pod()
		switch {
		case pod.Spec.NodeName == w.node.Name:
			return w.takeRoom()
		case pod.Spec.NodeName != "" || pod.Spec.SchedulerName != corev1.DefaultSchedulerName || !wanted(pod):
			return false
		case len(pod.Spec.SchedulingGates) > 0:
			w.await(nil, nil)
		default:
			if reason := w.node.obstacle(pod); reason != "" {
				w.markUnschedulable(reason)
				w.await(changed, nil)
			} else if w.takeRoom() && w.bind() {
				return true
			}
		}
	}
	return false
}

// wanted reports whether a pod should be running.
func wanted(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !finished(pod.Status.Phase) }

// obstacle says why a pod cannot be scheduled, or returns "".
func (n *node) obstacle(pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil && !isStub(pod) {
			if _, replaced := n.replacement(pod, volume.Name); replaced {
				continue
			}
			if _, err := n.claims.PersistentVolumeClaims(pod.Namespace).Get(source.ClaimName); err != nil {
				return unavailable(fmt.Sprintf("persistentvolumeclaim %q not found", source.ClaimName))
			}
		}
	}
	object, err := n.nodes.Get(n.Name)
	if err != nil {
		return "no nodes available to schedule pods"
	}
	if reason := misfit(pod, object); reason != "" {
		return unavailable(reason)
	}
	return ""
}

// takeRoom waits, in order of arrival, until fewer than maxPods are running. It gives up on a pod that is not wanted.
func (w *worker) takeRoom() bool {
	reported := make(chan struct{})
	report := time.AfterFunc(fullReportDelay, func() {
		defer close(reported)
		w.markUnschedulable(unavailable(tooManyPods))
	})
	defer func() {
		if !report.Stop() {
			<-reported
		}
	}()
	select {
	case w.node.room <- struct{}{}:
		return true
	case <-w.wanted.Done():
		return false
	}
}

// bind gives the room back if it fails.
func (w *worker) bind() bool {
	pod := w.pod()
	err := w.pods.Bind(w.ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: w.node.Name},
	}, metav1.CreateOptions{})
	if err != nil {
		<-w.node.room
		w.log.Info("Cannot bind", "error", err)
		w.await(nil, time.After(rebindDelay))
	}
	return err == nil
}

func (w *worker) markUnschedulable(message string) {
	w.writeStatus(func(pod *corev1.Pod) {
		if pod.Spec.NodeName == "" {
			setCondition(&pod.Status, corev1.PodCondition{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: message,
			}, metav1.Now())
		}
	})
}
