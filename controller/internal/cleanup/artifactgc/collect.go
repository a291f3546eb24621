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

// asDenial returns any other error as it is.
func asDenial(doing string, err error) error {
	if store.Denied(err) {
		return denial{doing, err}
	}
	return err
}

// collect takes a batch's pod one step on, and returns as advance does.
func (p *pass) collect(ctx context.Context, b *batch) (time.Duration, error) {
	current, err := p.API.GetPod(ctx, p.Namespace, b.name)
	if apierrors.IsNotFound(err) {
		return p.create(ctx, b)
	} else if err != nil {
		return 0, err
	}
	if !metav1.IsControlledBy(current, p.Workflow) {
		return 0, p.fail(ctx, b, "the name "+b.name+" is taken by another pod")
	}
	pause := p.pauseAfter(current.CreationTimestamp.Time, firstPoll, lastPoll)
	result, ended := pod.Collected(current)
	// A pod that the cluster took away has no result of its own. Deleting is safe to repeat, so another takes its place.
	interrupted := result.Error != "" && (current.DeletionTimestamp != nil || disrupted(current))
	switch {
	case ended && !interrupted:
		if succeeded, err := p.record(ctx, b, result); err != nil || !succeeded {
			return 0, err // A pod that failed stays for its log.
		}
		return 0, p.API.DeletePod(ctx, current, metav1.DeleteOptions{})
	case current.DeletionTimestamp != nil:
		p.stuck = p.DeletionTimestamp != nil // Its node may never answer.
		return pause, nil
	case ended:
		return pause, p.API.DeletePod(ctx, current, metav1.DeleteOptions{})
	case api.Gated(current):
		return pause, p.ungate(ctx, current)
	case current.Status.Phase == corev1.PodPending && p.Now().Sub(current.CreationTimestamp.Time) > slowStart:
		return pause, p.show(ctx, fmt.Errorf("pod %s has not started: %s", b.name, cmp.Or(pod.Assess(current, nil, p.Now()).Message, "it is pending")))
	}
	return pause, nil
}

func disrupted(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})
}

func (p *pass) fail(ctx context.Context, b *batch, cause string) error {
	_, err := p.record(ctx, b, job.Deletion{Error: cause})
	return err
}

func (p *pass) create(ctx context.Context, b *batch) (time.Duration, error) {
	if p.Config().Finishing {
		return lastPoll, nil // What has not begun is left to Argo.
	}
	approved, err := approve(ctx, p.API, p.Config(), p.Workflow, b.identity)
	if err != nil {
		return 0, err
	}
	built, fault := pod.Collector(p.Workflow, approved.Spec, p.Config(), b.name, approved.Identity, b.artifacts)
	if fault = cmp.Or(b.fault, fault); fault != nil {
		return 0, p.fail(ctx, b, fault.Error())
	}
	pod.PinByAffinity(&built.Spec)
	created, err := p.API.CreatePod(ctx, built)
	if err != nil {
		return 0, asDenial("creating pod "+b.name, err)
	}
	return firstPoll, p.ungate(ctx, created)
}

// ungate lets a pod run, unless the workflow is no longer the version that was read.
func (p *pass) ungate(ctx context.Context, gated *corev1.Pod) error {
	// This write need not change anything.
	err := p.commit(ctx)
	if apierrors.IsConflict(err) {
		// If the workflow was retried, nothing would look at the pod again. It stays if another replica has let it run since.
		unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &gated.ResourceVersion}}
		return cmp.Or(p.API.DeletePod(ctx, gated, unchanged), err)
	} else if err != nil {
		return err
	}
	_, err = p.API.PatchPod(ctx, gated, store.PodChange{Ungate: true})
	return asDenial("removing the gate of pod "+gated.Name, err)
}
