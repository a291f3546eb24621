package reconciler

import (
	"bytes"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// The methods here take what watches bring. They only record it, and return the
// workflows that now need a pass.

func wakeIf(news bool, key store.Key) []store.Key {
	if !news {
		return nil
	}
	return []store.Key{key}
}

// WorkflowSeen takes a workflow from the shard's watch, or from the intake.
func (o *Reconciler) WorkflowSeen(wf *store.Object) []store.Key {
	if wf.Labels[api.LabelShard] == o.shardLabel {
		o.noteWatched(store.VersionOf(wf.ResourceVersion))
	}
	return wakeIf(o.cache.SeeWorkflow(wf), wf.Key())
}

// WorkflowLeft takes a workflow that went out of either's sight.
func (o *Reconciler) WorkflowLeft(wf *store.Object) []store.Key {
	return wakeIf(o.cache.WorkflowLeft(wf.Key(), store.VersionOf(wf.ResourceVersion)), wf.Key())
}

// WorkflowsListed takes a consistent list of the workflows that bear the shard's label.
func (o *Reconciler) WorkflowsListed(list []*store.Object, at store.Version) []store.Key {
	// A second list may bring no news of a workflow that the desk now waits for again.
	awaited := o.Term.Permits.Expect(keysWhere(list, marked, (*store.Object).Key), false)
	o.firstList.CompareAndSwap(0, uint64(at))
	o.noteWatched(at)
	return append(o.listed(list, at, true), awaited...)
}

// IntakeListed takes a consistent list of the shard's workflows that have no valid shard label.
func (o *Reconciler) IntakeListed(list []*store.Object, at store.Version) []store.Key {
	return append(o.listed(list, at, false), o.expectLast(&o.intakeListed, keysWhere(list, o.mayHoldPermits, (*store.Object).Key))...)
}

func (o *Reconciler) listed(list []*store.Object, at store.Version, labelled bool) (wake []store.Key) {
	present := make(map[types.UID]bool, len(list))
	for _, wf := range list {
		present[wf.UID] = true
		wake = append(wake, o.WorkflowSeen(wf)...)
	}
	return append(wake, o.cache.MarkUnlistedWorkflowsStale(at, func(wf *store.Object) bool {
		return !present[wf.UID] && labelled == (wf.Labels[api.LabelShard] == o.shardLabel)
	})...)
}

// PodSeen takes a pod from the shard's watch.
func (o *Reconciler) PodSeen(p *corev1.Pod) []store.Key {
	key := WorkflowOf(p)
	// A pod whose owner or labels were changed arrives under another key, and its own workflow must hear of it.
	wake := o.cache.MarkStaleElsewhere(key, p)
	// Each collected pod passes through this state, and would otherwise cost two live reads.
	if released(p) && p.DeletionTimestamp != nil {
		return append(wake, wakeIf(o.cache.DropPod(key, p), key)...)
	}
	news := o.cache.SeePod(key, p)
	if news {
		o.notePodNews(key)
	}
	return append(wake, wakeIf(news, key)...)
}

// PodLeft takes a pod that went out of the watch's sight.
func (o *Reconciler) PodLeft(p *corev1.Pod) []store.Key {
	key := WorkflowOf(p)
	return wakeIf(o.cache.PodLeft(key, p), key)
}

// PodsListed takes a consistent list of the pods that bear the shard's label.
func (o *Reconciler) PodsListed(list []*corev1.Pod, at store.Version) (wake []store.Key) {
	wake = o.expectLast(&o.podsListed, keysWhere(list, marked, WorkflowOf))
	present := make(map[types.UID]bool, len(list))
	for _, p := range list {
		present[p.UID] = true
		wake = append(wake, o.PodSeen(p)...)
	}
	return append(wake, o.cache.MarkUnlistedPodsStale(at, func(p *corev1.Pod) bool { return !present[p.UID] })...)
}

// ReportSeen takes the metadata of a task result that was made or changed.
func (o *Reconciler) ReportSeen(result *store.Object) (wake []store.Key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, owner := range result.OwnerReferences {
		key := store.Key{Namespace: result.Namespace, Name: owner.Name, UID: owner.UID}
		if m := o.memories[key]; m != nil {
			if m.newReports == nil {
				m.newReports = map[string]bool{}
			}
			m.newReports[result.Name] = true
			wake = append(wake, key)
		}
	}
	return wake
}

// mayHoldPermits is for a workflow of the intake, which Argo's controller may have started.
func (o *Reconciler) mayHoldPermits(wf *store.Object) bool {
	cfg := o.Env.ConfigIn(wf.Namespace)
	counted := wf.Labels[api.LabelPhase] == string(api.Running) && cfg.ParallelismIn("")+cfg.ParallelismIn(wf.Namespace) > 0
	return counted || marked(wf) || bytes.Contains(wf.JSON, []byte(`"holding"`))
}

// KnownIn is Known for one namespace.
func (o *Reconciler) KnownIn(namespace string) (keys []store.Key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key := range o.memories {
		if key.Namespace == namespace {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, store.Key.Compare)
	return keys
}

func keysWhere[T any](list []T, holds func(T) bool, workflowOf func(T) store.Key) (keys []store.Key) {
	for _, object := range list {
		if holds(object) {
			keys = append(keys, workflowOf(object))
		}
	}
	return keys
}

// expectLast tells the desk of one of the two lists that may come last, and returns the workflows that it then waits for.
func (o *Reconciler) expectLast(listed *atomic.Bool, keys []store.Key) []store.Key {
	awaited := o.Term.Permits.Expect(keys, false)
	listed.Store(true)
	o.Term.Permits.Expect(nil, o.podsListed.Load() && o.intakeListed.Load())
	return awaited
}
