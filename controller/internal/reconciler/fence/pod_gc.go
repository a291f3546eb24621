package fence

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// CleanUp is the Action for a Recorded pod. It stops the pod if that still runs, then removes its finalizer, and
// deletes it when podGC says so.
func (x *PodIndex) CleanUp(p *corev1.Pod, now time.Time) Action {
	wf := x.Workflow
	phase, endedAt := api.Error, wf.Status.FinishedAt.Time
	if node := x.NodeOf(p); node != nil && node.Phase.Finished() {
		phase, endedAt = node.Phase, node.FinishedAt.Time
	}
	switch {
	case p.DeletionTimestamp != nil:
		return LetGo(p, Keep)
	case pod.Live(p):
		if due := pod.SidecarsDue(p, now); !due.IsZero() && !pod.Stopped(p) {
			return Action{RecheckAt: due, awaitsSidecars: true}
		}
		return Stop(p, endedAt, now)
	}
	if due := PhaseDue(p, now); !due.IsZero() && !Finished(wf) {
		return Action{RecheckAt: due}
	}

	// A pod that podGC may yet delete keeps its shard label, so that a hand-over loses no clean-up.
	complete := PodChange{Complete: !Completed(p)}
	strategy, delay := podGCOf(p)
	switch strategy {
	case spec.OnPodCompletion, spec.OnPodSuccess:
	case spec.OnWorkflowCompletion, spec.OnWorkflowSuccess:
		if !Finished(wf) {
			return Action{Change: complete}
		}
		phase, endedAt = wf.Status.Phase, wf.Status.FinishedAt.Time
	default:
		return LetGo(p, Keep)
	}
	if (strategy == spec.OnPodSuccess || strategy == spec.OnWorkflowSuccess) && phase != api.Succeeded {
		return LetGo(p, Keep)
	}
	if due := endedAt.Add(delay); now.Before(due) {
		return Action{Change: complete, RecheckAt: due}
	}
	return LetGo(p, Collect)
}

// podGCOf reads a pod's api.AnnotationPodGCStrategy, which is STRATEGY/DELAY.
func podGCOf(p *corev1.Pod) (spec.GCStrategy, time.Duration) {
	strategy, text, _ := strings.Cut(p.Annotations[api.AnnotationPodGCStrategy], "/")
	delay, _ := time.ParseDuration(text)
	return spec.GCStrategy(strategy), delay
}

// MaxPhaseLag is the longest that PhaseDue waits.
const MaxPhaseLag = 5 * time.Second

// PhaseDue returns until when to wait for a pod that has exited and is still Pending. It is zero if there is no such wait.
//
// A kubelet reports a very short step's exit a second or two before it moves the pod's phase on. `argo logs --follow`
// passes over Pending pods, and stops at the workflow's end. So the pod stays watched meanwhile, and its workflow does not end.
func PhaseDue(p *corev1.Pod, now time.Time) time.Time {
	if p.Status.Phase != corev1.PodPending || p.DeletionTimestamp != nil || pod.Live(p) {
		return time.Time{}
	}
	due := pod.LastExit(p.Status.ContainerStatuses).Add(MaxPhaseLag)
	// The exit time is by the Kubernetes node's clock, which must not prolong the wait by running far ahead.
	if !now.Before(due) || due.Sub(now) > 2*MaxPhaseLag {
		return time.Time{}
	}
	return due
}
