package reconciler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
)

// releasedLease stands for the Lease in the stamp of a workflow that was handed back. An owner
// that reads it asks whether its term still stands, which it would not if the stamp were gone.
const releasedLease types.UID = "released"

// collectAhead is how much sooner than due a finished pod is deleted, as nobody will come back to it.
const collectAhead = time.Minute

// Awaited reports whether a release waits for a pod. Argo reads a pod's phase, but not our helpers'
// reports. A daemon ends only once it is stopped, and a pod that has no host yet is made again by Argo.
func Awaited(p *corev1.Pod, patient bool, now time.Time) bool {
	if !hasOurFinalizer(p) || p.Spec.NodeName == "" || pod.ByArgo(p) || pod.IsDaemon(p) && !withinGrace(p, now) || !patient && pod.IsPlain(p) {
		return false
	}
	outcome := pod.Assess(p, nil, now)
	return !outcome.Phase.Finished() && !outcome.NeedsReport || patient && !pod.SidecarsDue(p, now).IsZero()
}

// withinGrace reports whether a pod has been told to end, and still has time to. On a silent node it never would.
func withinGrace(p *corev1.Pod, now time.Time) bool {
	if p.DeletionTimestamp != nil {
		return now.Before(p.DeletionTimestamp.Add(stopPatience))
	}
	return pod.Stopped(p) && stop(p, time.Time{}, now).deletion == keep
}

// Unsettled reports whether a working owner is about to do something with a pod.
func Unsettled(p *corev1.Pod) bool { return hasOurFinalizer(p) && !pod.Live(p) }

func hasOurFinalizer(p *corev1.Pod) bool { return slices.Contains(p.Finalizers, api.Finalizer) }

func isMarked(wf *store.Object) bool {
	_, sharded := wf.Labels[api.LabelShard]
	_, held := wf.Labels[api.LabelHeld]
	return sharded || held
}

// unmarking removes Oarlock's marks. The status is in Argo's format already, unless that Argo wants bare names of lock holders.
func unmarking(wf *api.Workflow, bareLockHolders bool) store.Change {
	change := store.Change{
		ResourceVersion: wf.ResourceVersion,
		Labels:          map[string]*string{api.LabelShard: nil, api.LabelHeld: nil},
		Annotations: map[string]*string{
			api.AnnotationFence:    new(stamp{lease: releasedLease, workflow: wf.UID}.onWorkflow()),
			api.AnnotationStarting: nil, api.AnnotationReplica: nil, api.AnnotationPermits: nil,
			api.AnnotationCheckpoint: nil, api.AnnotationRestored: nil,
		},
	}
	// A stamp of ours leaves room for this one. No owner can start anything in a workflow that has room for neither.
	needed := len(api.AnnotationFence) + len(*change.Annotations[api.AnnotationFence])
	if old, stamped := wf.Annotations[api.AnnotationFence]; stamped {
		needed -= len(api.AnnotationFence) + len(old)
	}
	if annotationRoom(wf.Annotations) < needed {
		change.Annotations[api.AnnotationFence] = nil
	}
	if bareLockHolders && wf.Status.Synchronization != nil {
		change.Status = api.Status{Synchronization: permit.WithBareHolders(wf)}
	}
	return change
}

func showsNodes(doc *store.Document) bool {
	return doc.Damage == nil && doc.Workflow.Status.OffloadNodeStatusVersion == ""
}

// part decides what becomes of a pod whose workflow, which is nil if it is gone, is no longer Oarlock's.
func part(doc *store.Document, p *corev1.Pod, now time.Time) settlement {
	last := settlement{change: store.PodChange{Release: true, Unwatch: true}}
	switch made := hasOurFinalizer(p) || stampOf(&p.ObjectMeta) != (stamp{}); {
	case !made && !pod.ByArgo(p):
		return settlement{change: store.PodChange{Unwatch: true}}
	case !pod.ByArgo(p) && p.Spec.NodeName == "" && pod.Live(p):
		// It has not run. Argo makes a pod for a pending node that has none.
		last.deletion = deleteUnchanged
		return last
	case doc == nil || neverStarts(p):
		return last
	}
	l := newLedger(doc.Workflow, Term{})
	standing := l.standing(p)
	if !showsNodes(doc) {
		// With no nodes to go by, a pod that has not been released may still be its node's.
		if standing = current; released(p) || finished(l.wf) {
			standing = spent
		}
	}
	switch standing {
	case current, escaped:
		return settlement{change: store.PodChange{HandBack: true, Unwatch: true}}
	case spent:
		s := l.retire(p, now.Add(collectAhead))
		last.deletion, last.change.Stop = s.deletion, s.change.Stop
	default:
		last.deletion = deleteNow
	}
	return last
}
