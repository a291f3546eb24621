package handback

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

// collectAhead is how much sooner than due podGC deletes a pod, since nobody will come back to it.
const collectAhead = time.Minute

// awaited reports whether the hand-back waits for a step's pod to end. Argo reads a pod's phase, but not our helpers' reports.
// So once graceEnd has passed, unless that is zero, plain pods are left to Argo. A daemon ends only once it is stopped, and
// Argo creates a pod again if it has no Kubernetes node yet, so neither is waited for.
func awaited(p *corev1.Pod, graceEnd, now time.Time) bool {
	inGrace := graceEnd.IsZero() || now.Before(graceEnd)
	leftToArgo := pod.ByArgo(p) || p.Spec.NodeName == "" || pod.IsDaemon(p) && !stopping(p, now) || !inGrace && pod.IsPlain(p)
	if !fence.HasOurFinalizer(p) || leftToArgo {
		return false
	}
	outcome := pod.Assess(p, nil, now)
	return !outcome.Phase.Finished() && !outcome.NeedsReport || inGrace && !pod.SidecarsDue(p, now).IsZero()
}

// stopping reports whether a pod has been told to end, and still has time to. On a silent Kubernetes node it never would.
func stopping(p *corev1.Pod, now time.Time) bool {
	if p.DeletionTimestamp != nil {
		return now.Before(p.DeletionTimestamp.Add(fence.StopTimeout))
	}
	return pod.Stopped(p) && fence.Stop(p, time.Time{}, now).Delete == fence.Keep
}

func showsNodes(doc *store.Document) bool {
	return doc.Damage == nil && doc.Workflow.Status.OffloadNodeStatusVersion == ""
}

// lastAction decides what becomes of a pod whose workflow is no longer Oarlock's. doc is nil if the workflow is gone.
func lastAction(doc *store.Document, p *corev1.Pod, now time.Time) fence.Action {
	last := fence.Action{Change: fence.PodChange{Complete: true, Unwatch: true}}
	switch {
	case !fence.HasOurFinalizer(p) && !fence.HasStamp(p) && !pod.ByArgo(p):
		// Neither controller created it.
		return fence.Action{Change: fence.PodChange{Unwatch: true}}
	case !pod.ByArgo(p) && p.Spec.NodeName == "" && pod.Live(p):
		// It has not run. Argo creates a pod for a pending node that has none.
		last.Delete = fence.DeleteUnchanged
		return last
	case doc == nil || fence.NeverStarts(p):
		return last
	}
	index := fence.NewPodIndex(doc.Workflow, fence.Stamp{})
	var state fence.State
	switch {
	case showsNodes(doc):
		state = index.State(p)
	case fence.Completed(p) || fence.Finished(doc.Workflow):
		state = fence.Recorded
	default:
		// With no nodes to go by, the pod may still be its node's.
		state = fence.Active
	}
	switch state {
	case fence.Active, fence.Unfenced:
		return fence.Action{Change: fence.PodChange{HandBack: true, Unwatch: true}}
	case fence.Recorded:
		cleanUp := index.CleanUp(p, now.Add(collectAhead))
		last.Delete, last.Change.Stop = cleanUp.Delete, cleanUp.Change.Stop
	default:
		last.Delete = fence.DeleteNow
	}
	return last
}
