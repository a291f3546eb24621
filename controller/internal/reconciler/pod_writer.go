package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/observe"
	"oarlock.dev/oarlock/controller/internal/reconciler/refusal"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// ungateBatch is how many pods are ungated between looks for a newer workflow, which may be a terminate.
	// It bounds the pods that start after one has been seen.
	ungateBatch = 16
	// cleanUpBatch is how many other writes are made before their replies are recorded, and so leave memory.
	cleanUpBatch = 128
	// pollInterval is how often a pod that no watch covers is read.
	pollInterval = time.Second
)

// A podWriter patches and deletes the workflow's pods, and records how that went. Its caller chooses the actions.
// It only orders them, and first frees the PVCs that pvcsFreedBy names.
type podWriter struct {
	api   store.API
	env   Environment
	cfg   *config.Config
	shard string
	// These are told how each write went.
	view     *view
	requeue  *requeue
	refusals *refusal.Log
	observer *observe.Workflow
	stages   *stages.Recorder
}

// A podWrite is an action on its way to the API server.
type podWrite struct {
	fence.Action
	pod *corev1.Pod
	// after is the pod as the write left it, or nil if it is gone or going.
	after *corev1.Pod
	err   error
}

// apply takes an action for each pod in the view. It ungates first, since steps wait for that, and cleans up afterwards.
func (w *podWriter) apply(ctx context.Context, action func(*corev1.Pod) fence.Action) error {
	var ungates, others []*podWrite
	for _, name := range slices.Sorted(maps.Keys(w.view.ByName)) {
		p := w.view.ByName[name]
		write := &podWrite{Action: action(p), pod: p, after: p}
		switch {
		case write.Change.Ungate:
			ungates = append(ungates, write)
		case write.Writes():
			others = append(others, write)
		default:
			w.record(write)
		}
	}
	var errs []error
	for batch := range slices.Chunk(ungates, ungateBatch) {
		errs = append(errs, w.send(ctx, batch))
		if w.view.outdated() {
			w.requeue.after(0)
			break
		}
	}
	w.unprotectPVCs(ctx, others)
	for batch := range slices.Chunk(others, cleanUpBatch) {
		errs = append(errs, w.send(ctx, batch))
	}
	return errors.Join(errs...)
}

// send makes writes side by side.
func (w *podWriter) send(ctx context.Context, writes []*podWrite) error {
	err := each(w.env, len(writes), func(i int) error {
		write := writes[i]
		write.after, write.err = store.ApplyAction(ctx, w.api, write.pod, write.Action, w.cfg.PodGCGracePeriodSeconds)
		if apierrors.IsNotFound(write.err) {
			write.after, write.err = nil, nil
		}
		if write.err != nil {
			return fmt.Errorf("writing pod %s: %w", write.pod.Name, write.err)
		}
		return nil
	})
	for _, write := range writes {
		w.record(write)
		write.pod, write.after = nil, nil // A fan-out's would stay in memory until its last write.
	}
	return err
}

// record tells the view how a write went, and plans the next look at its pod.
func (w *podWriter) record(write *podWrite) {
	before, after := write.pod, write.after
	w.requeue.at(write.RecheckAt)
	if write.Change.Ungate && write.err == nil && after != nil {
		w.observer.Ungated(after, w.env.Now())
		w.stages.Ungated(after, w.env.Now())
	}
	switch {
	case write.err != nil:
		w.refusals.Add(refusal.Write{Kind: refusal.KindOf(write.Action), Pod: before}, write.err)
		w.view.markPodStale(before)
	case write.Done:
		w.view.dropPod(cmp.Or(after, before))
	case after == nil:
		w.view.markPodStale(before)
		w.requeue.after(0)
	case after.Labels[api.LabelShard] != w.shard:
		w.view.markPodStale(before)
		w.requeue.after(pollInterval)
	case write.Writes():
		w.view.confirmPod(after)
		// The reply can hold others' changes too. When the watch brings those they will seem old, and wake nobody.
		if !write.Change.Ungate || after.DeletionTimestamp != nil || after.Spec.NodeName != "" {
			w.requeue.after(retryBackoff.First)
		}
	}
}

// mark patches the metadata of pods, and returns those that it has patched. One that is gone, or whose patch is
// refused, is no error, and is left to a later reconcile.
func (w *podWriter) mark(ctx context.Context, pods []*corev1.Pod, marks func(*corev1.Pod) store.PodMarks) (marked []*corev1.Pod, _ error) {
	after, errs := make([]*corev1.Pod, len(pods)), make([]error, len(pods))
	err := each(w.env, len(pods), func(i int) error {
		after[i], errs[i] = w.api.MarkPod(ctx, pods[i], marks(pods[i]))
		if errs[i] != nil && !apierrors.IsNotFound(errs[i]) && !store.Refused(errs[i]) {
			return fmt.Errorf("marking pod %s: %w", pods[i].Name, errs[i])
		}
		return nil
	})
	for i, p := range pods {
		if errs[i] == nil && after[i] != nil {
			marked = append(marked, after[i])
			continue
		}
		w.refusals.Add(refusal.Write{Kind: statustext.CannotUpdatePod, Pod: p}, errs[i])
		w.retryLater(p)
	}
	return marked, err
}

// retryLater has a later reconcile read a pod live, since no watch may bring an event about it.
func (w *podWriter) retryLater(p *corev1.Pod) {
	w.view.markPodStale(p)
	w.requeue.retry = true
}

// unprotectPVCs removes the finalizer from deleted PVCs, once the last pod that used them is being completed.
//
// A workflow's PVCs are deleted as it ends, and lose the finalizer that would keep them until its pods are deleted too.
// But a daemon, a stopped step or an injected sidecar may still be using one, and that PVC keeps its finalizer until now.
// This comes before the pods' writes, so that a crash leaves it to the next owner. If it fails, the PVC goes with its pods.
func (w *podWriter) unprotectPVCs(ctx context.Context, writes []*podWrite) {
	if w.cfg.Switches.KeepPVCProtection {
		return
	}
	for _, name := range pvcsFreedBy(writes, w.view.Pods) {
		if err := w.api.UnprotectPVC(ctx, w.view.key, name); err != nil {
			w.observer.Log(ctx, slog.LevelWarn, "A deleted PVC stays until its pods are deleted", "pvc", name, "error", err)
		}
	}
}

// pvcsFreedBy names the PVCs that no pod still uses, of the pods that the writes complete and that may have outlived their nodes.
func pvcsFreedBy(writes []*podWrite, pods fence.Pods) (names []string) {
	for _, write := range writes {
		if write.Change.Complete && fence.HasResultFinalizer(write.pod) && pod.MayHaveOutlivedNode(write.pod) {
			names = append(names, pvcsOf(write.pod)...)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return pvcInUse(pods, name) })
}

// pvcInUse reports whether a pod that may still run mounts a PVC. One that is not scheduled does not count, since the
// scheduler places no pod whose PVC is being deleted.
func pvcInUse(pods fence.Pods, name string) bool {
	return len(pods.Where(func(p *corev1.Pod) bool {
		return p.Spec.NodeName != "" && slices.Contains(pvcsOf(p), name) && pod.Live(p)
	})) > 0
}

func pvcsOf(p *corev1.Pod) (names []string) {
	for _, v := range p.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}
