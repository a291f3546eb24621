package reconciler

import (
	"bytes"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/history"
	"oarlock.dev/oarlock/controller/internal/store"
)

// The methods here take what watches bring. They only record it, and return the workflows that now need a reconcile.

// WorkflowSeen takes a workflow from the shard's watch, or from the intake.
func (r *Reconciler) WorkflowSeen(wf *store.Object) []store.Key {
	if r.hasShardLabel(wf) {
		r.watchLag.Watched(store.VersionOf(wf.ResourceVersion), r.Env.Now())
	}
	return wakeIf(r.cache.SeeWorkflow(wf), wf.Key())
}

// WorkflowLeft takes a workflow that has left the shard's watch, or the intake.
func (r *Reconciler) WorkflowLeft(wf *store.Object) []store.Key {
	return wakeIf(r.cache.WorkflowLeft(wf.Key(), store.VersionOf(wf.ResourceVersion)), wf.Key())
}

// WorkflowsListed takes a consistent list of the workflows that bear the shard's label.
func (r *Reconciler) WorkflowsListed(list []*store.Object, at store.Version) []store.Key {
	// The shard's locks may wait again for a workflow that has not changed since an earlier list, so those are woken too.
	awaited := r.Term.Permits.ExpectFrom(locks.WorkflowList, keysWhere(list, hasPermits, (*store.Object).Key))
	r.firstList.CompareAndSwap(0, uint64(at))
	r.watchLag.Watched(at, r.Env.Now())
	return append(r.takeList(list, at, r.hasShardLabel), awaited...)
}

// Edited returns those of the listed workflows that a client has changed since their last commit. Somebody is waiting for them.
func Edited(list []*store.Object) []store.Key {
	return keysWhere(list, func(wf *store.Object) bool { return history.Edited(wf) }, (*store.Object).Key)
}

// IntakeListed takes a consistent list of the shard's workflows that have no valid shard label.
func (r *Reconciler) IntakeListed(list []*store.Object, at store.Version) []store.Key {
	wake := r.takeList(list, at, func(wf *store.Object) bool { return !r.hasShardLabel(wf) })
	return append(wake, r.Term.Permits.ExpectFrom(locks.IntakeList, keysWhere(list, r.mayHoldPermits, (*store.Object).Key))...)
}

// takeList records a list, and marks stale the cached workflows that it should have held and does not.
func (r *Reconciler) takeList(list []*store.Object, at store.Version, shouldHold func(*store.Object) bool) (wake []store.Key) {
	present := make(map[types.UID]bool, len(list))
	for _, wf := range list {
		present[wf.UID] = true
		wake = append(wake, r.WorkflowSeen(wf)...)
	}
	missing := func(wf *store.Object) bool { return !present[wf.UID] && shouldHold(wf) }
	return append(wake, r.cache.MarkUnlistedWorkflowsStale(at, missing)...)
}

// PodSeen takes a pod from the shard's watch.
func (r *Reconciler) PodSeen(p *corev1.Pod) []store.Key {
	key := store.WorkflowOf(p)
	// A pod whose owner or labels were changed arrives under another key, and its own workflow must hear of it.
	wake := r.cache.MarkStaleElsewhere(key, p)
	// Every pod that podGC deletes passes through this state, and would otherwise cost two live reads.
	if fence.Completed(p) && p.DeletionTimestamp != nil {
		return append(wake, wakeIf(r.cache.DropPod(key, p), key)...)
	}
	if !r.cache.SeePod(key, p) {
		return wake
	}
	if mem := r.existingMemory(key); mem != nil {
		mem.observer.PodChanged(r.Env.Now())
	}
	return append(wake, key)
}

// PodLeft takes a pod that has left the shard's watch.
func (r *Reconciler) PodLeft(p *corev1.Pod) []store.Key {
	key := store.WorkflowOf(p)
	return wakeIf(r.cache.PodLeft(key, p), key)
}

// PodsListed takes a consistent list of the pods that bear the shard's label.
func (r *Reconciler) PodsListed(list []*corev1.Pod, at store.Version) []store.Key {
	wake := r.Term.Permits.ExpectFrom(locks.PodList, keysWhere(list, hasPermits, store.WorkflowOf))
	present := make(map[types.UID]bool, len(list))
	for _, p := range list {
		present[p.UID] = true
		wake = append(wake, r.PodSeen(p)...)
	}
	return append(wake, r.cache.MarkUnlistedPodsStale(at, func(p *corev1.Pod) bool { return !present[p.UID] })...)
}

// ReportSeen takes the metadata of a task result that was created or changed.
func (r *Reconciler) ReportSeen(result *store.Object) (wake []store.Key) {
	for _, owner := range result.OwnerReferences {
		key := store.Key{Namespace: result.Namespace, Name: owner.Name, UID: owner.UID}
		if mem := r.existingMemory(key); mem != nil {
			mem.changedReports.add(result.Name)
			wake = append(wake, key)
		}
	}
	return wake
}

func (r *Reconciler) hasShardLabel(wf *store.Object) bool {
	return wf.Labels[api.LabelShard] == r.shardLabel
}

// mayHoldPermits is for a workflow of the intake, which Argo's controller may have started.
func (r *Reconciler) mayHoldPermits(wf *store.Object) bool {
	cfg := r.Env.ConfigIn(wf.Namespace)
	underParallelism := wf.Labels[api.LabelPhase] == string(api.Running) && cfg.ParallelismIn("")+cfg.ParallelismIn(wf.Namespace) > 0
	return underParallelism || hasPermits(wf) || bytes.Contains(wf.JSON, []byte(`"holding"`))
}

// hasPermits reports whether a workflow or pod bears the annotation that records permits.
func hasPermits[T metav1.Object](object T) bool {
	return object.GetAnnotations()[api.AnnotationPermits] != ""
}

func keysWhere[T any](list []T, wanted func(T) bool, workflowOf func(T) store.Key) (keys []store.Key) {
	for _, object := range list {
		if wanted(object) {
			keys = append(keys, workflowOf(object))
		}
	}
	return keys
}

func wakeIf(changed bool, key store.Key) []store.Key {
	if !changed {
		return nil
	}
	return []store.Key{key}
}
