//go:build linux

package node

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	kuberetry "k8s.io/client-go/util/retry"
)

const (
	// A pod's first status waits until it has been Pending or Running this long. One that ends sooner is reported once.
	pendingReportDelay = 2 * time.Second
	runningReportDelay = 250 * time.Millisecond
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

	updating sync.Mutex
	latest   atomic.Pointer[corev1.Pod]
	updated  chan struct{}
	run      atomic.Pointer[run]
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
	w.latest.Store(pod)
	w.update(pod)
	return w
}

// pod returns the pod as last seen. It is shared, and must not be changed.
func (w *worker) pod() *corev1.Pod { return w.latest.Load() }

// update takes a version of the pod from the watch or from the reply to a write, which may overtake the watch.
func (w *worker) update(pod *corev1.Pod) {
	w.updating.Lock()
	defer w.updating.Unlock()
	if order, err := resourceversion.CompareResourceVersion(pod.ResourceVersion, w.pod().ResourceVersion); err == nil && order < 0 {
		return
	}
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

// work handles the pod until it is gone. An orphan is a pod that was bound before this process started.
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
	due, gone, starting := time.After(pendingReportDelay), w.ctx.Done(), true
	for {
		select {
		case <-w.updated:
			r.obey(w.pod())
			if err := r.refreshDownwardAPI(w.pod()); err != nil {
				w.log.Warn("A downward API volume is out of date", "error", err)
			}
		case <-gone:
			gone = nil
			r.stop(minimumGrace)
		case <-r.changed:
			if starting && r.snapshot().phase() == corev1.PodRunning {
				due, starting = time.After(runningReportDelay), false
			} else if due == nil {
				due = time.After(reportDelay)
			}
		case <-due:
			due = nil
			if !r.snapshot().aboutToFinish() {
				report()
			}
		case <-r.done:
			report()
			return
		}
	}
}

// finishDeletion completes the deletion of a pod that has no running container.
func (w *worker) finishDeletion(pod *corev1.Pod) {
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
		return // Only finalizers hold it.
	}
	// It may have been deleted before it was run.
	w.writeStatus(func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
	retry(w.ctx, func() error {
		err := w.pods.Delete(w.ctx, pod.Name,
			metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: &metav1.Preconditions{UID: &pod.UID}})
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			return nil
		}
		return err
	})
}

// writeStatus stores an edit of the pod's status, unless the pod is gone or finished, or the edit changes nothing.
func (w *worker) writeStatus(edit func(*corev1.Pod)) {
	retry(w.ctx, func() error {
		err := kuberetry.RetryOnConflict(kuberetry.DefaultRetry, func() error { return w.tryWriteStatus(edit) })
		switch {
		case apierrors.IsInvalid(err):
			w.log.Error("The API server refuses a status", "error", err)
		case !apierrors.IsNotFound(err):
			return err
		}
		return nil
	})
}

// tryWriteStatus reads the pod afresh on a conflict, for the next try.
func (w *worker) tryWriteStatus(edit func(*corev1.Pod)) error {
	before := w.pod()
	if finished(before.Status.Phase) {
		return nil
	}
	pod := before.DeepCopy()
	edit(pod)
	if equality.Semantic.DeepEqual(&pod.Status, &before.Status) {
		return nil
	}
	pod.ManagedFields = nil // The API server keeps its own.
	written, err := w.pods.UpdateStatus(w.ctx, pod, metav1.UpdateOptions{})
	if err == nil {
		w.update(written)
	} else if apierrors.IsConflict(err) {
		if live, err := w.pods.Get(w.ctx, pod.Name, metav1.GetOptions{}); err == nil && live.UID == pod.UID {
			w.update(live)
		}
	}
	return err
}
