package artifactgc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

// slowStart is how long a pod may be pending before the workflow says why.
const slowStart = time.Minute

// A denial is admission's answer to the creation of a batch's pod, or to the removal of its gate.
type denial struct {
	doing string
	cause error
}

func (d denial) Error() string { return d.doing + ": " + d.cause.Error() }
func (d denial) Unwrap() error { return d.cause }

// asDenial wraps an error that comes from admission, and returns any other as it is.
func asDenial(doing string, err error) error {
	if store.Denied(err) {
		return denial{doing, err}
	}
	return err
}

// runBatch takes a batch's pod one stage further. Its results are those of run.
func (r *reconcile) runBatch(ctx context.Context, b *batch) (time.Duration, error) {
	current, err := r.API.GetPod(ctx, r.Namespace, b.name)
	if apierrors.IsNotFound(err) {
		return r.create(ctx, b)
	} else if err != nil {
		return 0, err
	}
	if !metav1.IsControlledBy(current, r.Workflow) {
		return 0, r.fail(ctx, b, "the name "+b.name+" is taken by another pod")
	}
	delay := r.delaySince(current.CreationTimestamp.Time, firstPoll, lastPoll)
	result, ended := pod.ArtifactGCResult(current)
	// A pod that the cluster took away has no result of its own. Deleting is safe to repeat, so another takes its place.
	interrupted := result.Error != "" && (current.DeletionTimestamp != nil || disrupted(current))
	switch {
	case ended && !interrupted:
		if succeeded, err := r.recordResult(ctx, b, result); err != nil || !succeeded {
			return 0, err // A pod that failed stays for its log.
		}
		return 0, r.API.DeletePod(ctx, current, metav1.DeleteOptions{})
	case current.DeletionTimestamp != nil:
		r.blocked = true // Its Kubernetes node may never answer.
		return delay, nil
	case ended:
		return delay, r.API.DeletePod(ctx, current, metav1.DeleteOptions{})
	case api.Gated(current):
		return delay, r.ungate(ctx, current)
	case current.Status.Phase == corev1.PodPending && r.Now().Sub(current.CreationTimestamp.Time) > slowStart:
		why := cmp.Or(pod.Assess(current, nil, r.Now()).Message, "it is pending")
		return delay, r.showError(ctx, fmt.Errorf("pod %s has not started: %s", b.name, why))
	}
	return delay, nil
}

func disrupted(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})
}

// fail records that a batch has failed without a pod.
func (r *reconcile) fail(ctx context.Context, b *batch, cause string) error {
	_, err := r.recordResult(ctx, b, job.Deletion{Error: cause})
	return err
}

// create creates a batch's pod, and ungates it.
func (r *reconcile) create(ctx context.Context, b *batch) (time.Duration, error) {
	if r.Config().Finishing {
		return lastPoll, nil // During a hand-back, what has not begun is left to Argo.
	}
	approved, err := approve(ctx, r.API, r.Config(), r.Workflow, b.identity)
	if err != nil {
		return 0, err
	}
	built, buildErr := pod.ArtifactGCPod(r.Workflow, approved.Spec, r.Config(), b.name, approved.Identity, b.artifacts)
	if err := cmp.Or(b.locationErr, buildErr); err != nil {
		return 0, r.fail(ctx, b, err.Error())
	}
	pod.PinByAffinity(&built.Spec)
	created, err := r.API.CreatePod(ctx, built)
	if err != nil {
		return 0, asDenial("creating pod "+b.name, err)
	}
	return firstPoll, r.ungate(ctx, created)
}

// ungate lets a pod run, unless the workflow is no longer the version that was read.
func (r *reconcile) ungate(ctx context.Context, gated *corev1.Pod) error {
	// This write need not change anything. It is there for its condition, and is the fence of an artifact GC pod.
	err := r.commit(ctx)
	if apierrors.IsConflict(err) {
		// If the workflow was retried, nothing would look at the pod again, so it is deleted now.
		// The precondition spares it if another replica has ungated it since.
		unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &gated.ResourceVersion}}
		return cmp.Or(r.API.DeletePod(ctx, gated, unchanged), err)
	} else if err != nil {
		return err
	}
	_, err = r.API.PatchPod(ctx, gated, fence.PodChange{Ungate: true})
	return asDenial("removing the gate of pod "+gated.Name, err)
}
