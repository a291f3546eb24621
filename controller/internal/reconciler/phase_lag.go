package reconciler

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/pod"
)

// A kubelet reports a very short step's exit a second or two before it moves the pod's phase
// from Pending. `argo logs --follow` passes over Pending pods, and stops at the workflow's end.
// So such a pod stays in view, and its workflow does not end, for up to maxPhaseLag.
const maxPhaseLag = 5 * time.Second

// phaseDue returns until when a pod's phase is waited for. It is zero if there is no such wait.
func phaseDue(p *corev1.Pod, now time.Time) time.Time {
	if p.Status.Phase != corev1.PodPending || p.DeletionTimestamp != nil || pod.Live(p) {
		return time.Time{}
	}
	due := pod.LastExit(p.Status.ContainerStatuses).Add(maxPhaseLag)
	// The exit time is by the node's clock, which must not prolong the wait by running far ahead.
	if !now.Before(due) || due.Sub(now) > 2*maxPhaseLag {
		return time.Time{}
	}
	return due
}

func (f *facts) PhasesDue() (last time.Time) {
	for name, p := range f.pods {
		if due := phaseDue(p, f.now); !f.gone[name] && due.After(last) {
			last = due
		}
	}
	return last
}
