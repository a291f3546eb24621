package fence

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// forcedGracePeriod is how long a pod that was deleted by force keeps its permits, unless its kubelet reports its end sooner.
// Whoever forces a deletion vouches that a silent Kubernetes node is dead.
const forcedGracePeriod = 5 * time.Second

// UsesPermits reports whether a pod bears permits, and may still be running under them.
func UsesPermits(p *corev1.Pod, now time.Time) bool {
	if p.Annotations[api.AnnotationPermits] == "" || !pod.StepLive(p) {
		return false
	}
	end := PresumedEnd(p)
	return end.IsZero() || now.Before(end)
}

// ExitedPermits returns the permits of the open nodes whose own pods have run and exited. Such a node never gets another pod,
// so nothing runs under these again, whichever owner commits next. A node around a pod, such as a Retry, may start more.
// The workflow must be as it is stored.
func (x *PodIndex) ExitedPermits(all Pods) (exited []permit.Permit) {
	for p := range all.Existing {
		if p.Annotations[api.AnnotationPermits] == "" || !pod.RanAndExited(p) || x.State(p) != Active {
			continue
		}
		for _, held := range permit.OnPod(&p.ObjectMeta) {
			if held.Holder == x.NodeOf(p).ID {
				exited = append(exited, held)
			}
		}
	}
	return exited
}

// PresumedEnd returns when a pod that was deleted by force counts as ended. It is zero for any other pod.
func PresumedEnd(p *corev1.Pod) time.Time {
	if p.DeletionTimestamp == nil || ptr.Deref(p.DeletionGracePeriodSeconds, 1) > 0 {
		return time.Time{}
	}
	return p.DeletionTimestamp.Add(forcedGracePeriod)
}

// UnlessUsingPermits returns a, unless a would remove the finalizer of a pod that uses permits. Once its node has ended,
// that pod is the only record of them, so it keeps its finalizer and stays watched until it exits.
func (a Action) UnlessUsingPermits(p *corev1.Pod, shard string, now time.Time) Action {
	// A gated pod that is deleted unchanged never runs.
	if !a.Change.Complete || a.Delete == DeleteUnchanged || !UsesPermits(p, now) {
		return a
	}
	kept := Action{Delete: a.Delete, RecheckAt: PresumedEnd(p)}
	// After a deletion, the reply to this patch tells whether the pod had been scheduled.
	if a.Delete != Keep || p.Labels[api.LabelShard] != shard {
		kept.Change.Shard = shard
	}
	return kept
}
