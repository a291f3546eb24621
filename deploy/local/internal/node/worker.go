//go:build linux

package node

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	kuberetry "k8s.io/client-go/util/retry"
)

const (
	// firstReportDelay holds back a new pod's status. A pod that ends sooner is reported once, not twice or more.
	firstReportDelay = 250 * time.Millisecond
	// reportDelay lets the changes that come together, as when one container follows another, share a write.
	reportDelay = 20 * time.Millisecond
	// minimumGrace is what a kubelet gives even a pod that is deleted by force.
	minimumGrace = 2 * time.Second
)

// A worker follows one pod.
type worker struct {
	node *node
	pods coreclient.PodInterface
	log  *slog.Logger

	// ctx ends when the pod is gone from the API, and wanted already when it should no longer run.
	ctx, wanted     context.Context
	podGone, unwant context.CancelFunc

	latest  atomic.Pointer[corev1.Pod]
	updated chan struct{}
	run     atomic.Pointer[run]
}

func newWorker(ctx context.Context, n *node, pod *corev1.Pod) *worker {
	w := &worker{
		node:    n,
		pods:    n.client.CoreV1().Pods(pod.Namespace),
		log:     slog.With("namespace", pod.Namespace, "pod", pod.Name),
		updated: make(chan struct{}, 1),
	}
	w.ctx, w.podGone = context.WithCancel(ctx)
	w.wanted, w.unwant = context.WithCancel(w.ctx)
	w.update(pod)
	return w
}

// pod returns the pod as last seen. It is shared, and must not be changed.
func (w *worker) pod() *corev1.Pod { return w.latest.Load() }

func (w *worker) update(pod *corev1.Pod) {
	w.latest.Store(pod)
	if !wanted(pod) {
		w.unwant()
	}
	notify(w.updated)
}

func notify(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// await waits for the pod to change or go, or for either channel.
func (w *worker) await(other <-chan struct{}, timeout <-chan time.Time) {
	select {
	case <-w.updated:
	case <-w.ctx.Done():
	case <-other:
	case <-timeout:
	}
}

// work sees the pod through. An orphan is one that was bound before this process started.
func (w *worker) work(orphan bool) {
	ours := func() bool { return w.pod().Spec.NodeName == w.node.Name }
	switch {
	case orphan && ours():
		w.writeStatus(func(pod *corev1.Pod) { abandon(pod, metav1.Now()) })
	case !orphan && w.schedule():
		w.execute()
	}
	for w.ctx.Err() == nil {
		if pod := w.pod(); ours() && pod.DeletionTimestamp != nil {
			w.finishDeletion(pod)
			break
		}
		w.await(nil, nil)
	}
	<-w.ctx.Done()
	remove(w.node.podDir(w.pod().UID))
}

// execute runs the pod, and reports on it, until its containers have ended.
func (w *worker) execute() {
	r := startRun(w.node, w.pod())
	w.run.Store(r)
	report := func() {
		w.writeStatus(func(pod *corev1.Pod) { r.snapshot().applyTo(pod, metav1.Now()) })
	}
	due, gone := time.After(firstReportDelay), w.ctx.Done()
	for {
		select {
		case <-w.updated:
			r.obey(w.pod())
		case <-gone:
			gone = nil
			r.stop(minimumGrace)
		case <-r.changed:
			if due == nil {
				due = time.After(reportDelay)
			}
		case <-due:
			if due = nil; !r.snapshot().aboutToFinish() {
				report()
			}
		case <-r.done:
			report()
			return
		}
	}
}

// finishDeletion lets go of a pod of which nothing runs.
func (w *worker) finishDeletion(pod *corev1.Pod) {
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
		return // Only finalizers hold it.
	}
	// It may have been deleted before it was run.
	w.writeStatus(func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
	retry(w.ctx, func() error {
		err := w.pods.Delete(w.ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: &metav1.Preconditions{UID: &pod.UID}})
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			return nil
		}
		return err
	})
}

// writeStatus stores an edit of the pod's status, unless the pod is gone or finished, or the edit changes nothing.
func (w *worker) writeStatus(edit func(*corev1.Pod)) {
	uid := w.pod().UID
	retry(w.ctx, func() error {
		current := w.pod()
		err := kuberetry.RetryOnConflict(kuberetry.DefaultRetry, func() (err error) {
			if current == nil {
				if current, err = w.pods.Get(w.ctx, w.pod().Name, metav1.GetOptions{}); err != nil {
					return err
				}
			}
			before, pod := current, current.DeepCopy()
			current = nil // A conflict means that the cache is behind.
			if pod.UID != uid || finished(pod.Status.Phase) {
				return nil
			}
			if edit(pod); equality.Semantic.DeepEqual(&pod.Status, &before.Status) {
				return nil
			}
			_, err = w.pods.UpdateStatus(w.ctx, pod, metav1.UpdateOptions{})
			return err
		})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}
