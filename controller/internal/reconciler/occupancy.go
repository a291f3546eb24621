package reconciler

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// forcedPatience is how long a pod that was deleted by force keeps its permits, unless its
// kubelet reports its end sooner. Whoever forces a deletion vouches that a silent node is dead.
const forcedPatience = 5 * time.Second

// occupies reports whether a pod bears permits and may be using them.
func occupies(p *corev1.Pod, now time.Time) bool {
	if p.Annotations[api.AnnotationPermits] == "" || !pod.StepLive(p) {
		return false
	}
	end := presumedEnd(p)
	return end.IsZero() || now.Before(end)
}

// presumedEnd is zero unless the pod was deleted by force.
func presumedEnd(p *corev1.Pod) time.Time {
	if p.DeletionTimestamp == nil || ptr.Deref(p.DeletionGracePeriodSeconds, 1) > 0 {
		return time.Time{}
	}
	return p.DeletionTimestamp.Add(forcedPatience)
}

// whileOccupied returns s, unless that would let go of a pod that may be using permits. Such a
// pod is all that records them once its node has ended, so it stays in view until it exits.
func (s settlement) whileOccupied(p *corev1.Pod, shard string, now time.Time) settlement {
	// A gated pod that is deleted unchanged never runs.
	if !s.change.Release || s.deletion == deleteUnchanged || !occupies(p, now) {
		return s
	}
	kept := settlement{deletion: s.deletion, recheckAt: presumedEnd(p)}
	// After a deletion, the reply to this patch tells whether the pod had been scheduled.
	if s.deletion != keep || p.Labels[api.LabelShard] != shard {
		kept.change.Shard = shard
	}
	return kept
}
