package reconciler

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A view is what one reconcile knows of its workflow and pods. It starts as a copy of the cache, and then changes only by
// the replies to the reconcile's own requests, which it passes on to the cache. It makes no request itself.
type view struct {
	fence.Pods
	key store.Key
	// now is when the reconcile began. Everything in it is judged as of that time.
	now   time.Time
	cache *store.Cache
	// cached is the copy. Its Workflow and Version follow the replies, and the rest stays as it was.
	cached store.View
	// repliedPods and repliedWorkflow say what the replies have told the cache of.
	repliedPods     []string
	repliedWorkflow bool
}

func newView(cache *store.Cache, key store.Key, now time.Time) *view {
	v := &view{key: key, now: now, cache: cache, cached: cache.View(key)}
	v.ByName, v.Gone = make(map[string]*corev1.Pod, len(v.cached.Pods)), map[string]bool{}
	for name, cached := range v.cached.Pods {
		v.ByName[name] = cached.Pod
	}
	return v
}

// confirmWorkflow takes the reply to a live read or a write.
func (v *view) confirmWorkflow(wf *store.Object) {
	v.cache.ConfirmWorkflow(wf)
	v.cached.Workflow, v.repliedWorkflow = wf, true
	v.cached.Version = max(v.cached.Version, store.VersionOf(wf.ResourceVersion))
}

// committed takes the reply to a commit.
func (v *view) committed(wf *store.Object) {
	v.confirmWorkflow(wf)
	if wf.Labels[api.LabelCompleted] == "true" {
		wf = nil // Nothing is put back in a workflow that has been completed.
	}
	v.keepForComparison(wf)
}

func (v *view) keepForComparison(wf *store.Object) { v.cache.KeepForComparison(v.key, wf) }
func (v *view) markWorkflowStale()                 { v.cache.MarkWorkflowStale(v.key) }
func (v *view) dropWorkflow()                      { v.cache.DropWorkflow(v.key, v.cached.Version) }
func (v *view) markPodStale(p *corev1.Pod)         { v.cache.MarkPodStale(v.key, p.Name) }

// outdated reports whether the cache has heard of a newer workflow than the view's, which may be a terminate.
func (v *view) outdated() bool { return !v.cache.Current(v.cached.Workflow) }

// confirmPod takes a pod that a request returned. It keeps the pod if it is this workflow's, and reports whether it is.
func (v *view) confirmPod(p *corev1.Pod) bool {
	if !v.key.Owns(p, v.ByName[p.Name]) {
		return false
	}
	v.ByName[p.Name] = v.cache.ConfirmPod(v.key, p)
	v.repliedPods = append(v.repliedPods, p.Name)
	delete(v.Gone, p.Name)
	return true
}

// dropPod takes a pod that needs nothing more from this workflow.
func (v *view) dropPod(p *corev1.Pod) {
	v.cache.DropPod(v.key, p)
	delete(v.ByName, p.Name)
}

// refreshPods takes what the watch has brought since the view was made, for the pods that the view has.
func (v *view) refreshPods() {
	for name, cached := range v.cache.View(v.key).Pods {
		if known := v.Get(name); known != nil && known.UID == cached.UID {
			v.ByName[name] = cached.Pod
		}
	}
}

// stalePods names the pods that the cache wanted read live.
func (v *view) stalePods() map[string]bool {
	names := map[string]bool{}
	for name, cached := range v.cached.Pods {
		if cached.Stale {
			names[name] = true
		}
	}
	return names
}

// addUnsurePods adds the pods whose cached state would end or restart an open node. That takes more than a cache's word.
func (v *view) addUnsurePods(w *loaded, unsure map[string]bool) {
	if fence.Finished(w.wf) {
		return
	}
	for _, id := range w.engine.OpenPods() {
		node := w.wf.Status.Nodes[id]
		if node.AwaitsPod() {
			continue
		}
		name := w.wf.PodName(node)
		if p := v.ByName[name]; p == nil || fence.NeverStarts(p) || w.index.State(p) != fence.Active {
			unsure[name] = true
		}
	}
}

// markOvertakenRepliesStale ends a reconcile. If a fresh list came during it, a reply may have put an object in the cache
// that was already gone when the list was made. No watch would report that, so the next reconcile reads those objects live.
func (v *view) markOvertakenRepliesStale(q *requeue) {
	if !v.repliedWorkflow && len(v.repliedPods) == 0 || !v.cache.ListedSince(v.cached) {
		return
	}
	if v.repliedWorkflow {
		v.markWorkflowStale()
	}
	for _, name := range v.repliedPods {
		v.cache.MarkPodStale(v.key, name)
	}
	q.after(0)
}
