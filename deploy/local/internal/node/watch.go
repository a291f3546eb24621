//go:build linux

package node

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
)

// watch fills the caches, and only then lets a pod be scheduled.
func (n *node) watch(ctx context.Context) error {
	factory := informers.NewSharedInformerFactoryWithOptions(n.client, 0, informers.WithTransform(dropManagedFields))
	core := factory.Core().V1()
	n.pods, n.nodes, n.claims = core.Pods().Lister(), core.Nodes().Lister(), core.PersistentVolumeClaims().Lister()
	factory.Start(ctx.Done())
	pods, nodes, claims := core.Pods().Informer(), core.Nodes().Informer(), core.PersistentVolumeClaims().Informer()
	if !cache.WaitFor(ctx, "", pods.HasSyncedChecker(), nodes.HasSyncedChecker(), claims.HasSyncedChecker()) {
		return ctx.Err()
	}
	removeStrays(n.podDir(""), pods.GetStore())
	removeStrays(n.claimDir(""), claims.GetStore())

	if _, err := nodes.AddEventHandler(handler(func(*corev1.Node, bool) { n.reconsider() }, func(*corev1.Node) {})); err != nil {
		return err
	}
	if _, err := claims.AddEventHandler(handler(func(claim *corev1.PersistentVolumeClaim, _ bool) { n.provision(ctx, claim) },
		n.reclaim)); err != nil {
		return err
	}
	_, err := pods.AddEventHandler(handler(func(pod *corev1.Pod, found bool) { n.podChanged(ctx, pod, found) }, n.podDeleted))
	return err
}

// handler adapts two functions to an informer. The first is also told whether the object was there from the start.
func handler[T metav1.Object](changed func(object T, found bool), deleted func(T)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, found bool) { changed(object.(T), found) },
		UpdateFunc: func(old, object any) {
			if old.(T).GetUID() != object.(T).GetUID() {
				deleted(old.(T))
			}
			changed(object.(T), false)
		},
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			deleted(object.(T))
		},
	}
}

func dropManagedFields(object any) (any, error) {
	object.(metav1.Object).SetManagedFields(nil)
	return object, nil
}

// removeStrays removes the folders of objects that were deleted while the node was not running.
func removeStrays(dir string, objects cache.Store) {
	live := map[string]bool{}
	for _, object := range objects.List() {
		live[string(object.(metav1.Object).GetUID())] = true
	}
	entries, _ := os.ReadDir(dir) // A new node has none.
	for _, entry := range entries {
		if !live[entry.Name()] {
			remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func remove(path string) {
	if err := os.RemoveAll(path); err != nil {
		slog.Warn("Cannot remove a folder", "error", err)
	}
}

func (n *node) podChanged(ctx context.Context, pod *corev1.Pod, found bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.workers[pod.UID]; w != nil {
		w.update(pod)
		return
	}
	w := newWorker(ctx, n, pod)
	n.workers[pod.UID] = w
	go w.work(found && pod.Spec.NodeName != "")
}

func (n *node) podDeleted(pod *corev1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.workers[pod.UID].podGone()
	delete(n.workers, pod.UID)
}

// reconsider has every unschedulable pod looked at again.
func (n *node) reconsider() {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.changed)
	n.changed = make(chan struct{})
}

func (n *node) nextChange() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.changed
}
