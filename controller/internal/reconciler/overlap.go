package reconciler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
)

// A step ends when its containers exit, but the scheduler counts its pod until the phase is final, a second or two later.
// A large pod that followed at once could be Unschedulable, and have an autoscaler add a Kubernetes node for nothing.
// So it stays behind its gate meanwhile, for up to maxOverlapWait.
const maxOverlapWait = 3 * time.Second

// largeRequests says from what amount a request is large. Any amount of another resource, such as a GPU, is.
var largeRequests = corev1.ResourceList{
	corev1.ResourceCPU:              resource.MustParse("1"),
	corev1.ResourceMemory:           resource.MustParse("2Gi"),
	corev1.ResourceEphemeralStorage: resource.MustParse("10Gi"),
}

// overlapWaits returns the end of the wait, by pod name, for each gated pod that waits and each pod that it waits for.
func overlapWaits(index *fence.PodIndex, pods fence.Pods, now time.Time) map[string]time.Time {
	var gated []*corev1.Pod
	for _, p := range pods.ByName {
		// The creation time is by the API server's clock, which must not prolong the wait by running ahead.
		left := p.CreationTimestamp.Add(maxOverlapWait).Sub(now)
		if api.Gated(p) && left > 0 && left <= 2*maxOverlapWait && index.State(p) == fence.Active {
			gated = append(gated, p)
		}
	}
	if len(gated) == 0 {
		return nil
	}
	// leaving has the large resources of the pods that have ended, and that the scheduler still counts.
	leaving := map[*corev1.Pod][]corev1.ResourceName{}
	for p := range pods.Existing {
		counted := p.Spec.NodeName != "" && p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed
		if counted && index.State(p) == fence.Recorded {
			leaving[p] = largeResources(p)
		}
	}
	if len(leaving) == 0 {
		return nil
	}
	waits := map[string]time.Time{}
	for _, next := range gated {
		until, wanted := next.CreationTimestamp.Add(maxOverlapWait), largeResources(next)
		for earlier, taken := range leaving {
			// A pod that exited after this one was created is not what this one follows.
			if slices.ContainsFunc(taken, func(name corev1.ResourceName) bool { return slices.Contains(wanted, name) }) &&
				!pod.LastExit(earlier.Status.ContainerStatuses).After(next.CreationTimestamp.Add(time.Second)) {
				waits[next.Name] = until
				if until.After(waits[earlier.Name]) {
					waits[earlier.Name] = until
				}
			}
		}
	}
	return waits
}

func largeResources(p *corev1.Pod) (large []corev1.ResourceName) {
	total := corev1.ResourceList{}
	add := func(requests corev1.ResourceList) {
		for name, amount := range requests {
			sum := total[name]
			sum.Add(amount)
			total[name] = sum
		}
	}
	for _, c := range p.Spec.Containers {
		add(c.Resources.Requests)
	}
	if p.Spec.Resources != nil {
		add(p.Spec.Resources.Requests)
	}
	for name, amount := range total {
		if !amount.IsZero() && amount.Cmp(largeRequests[name]) >= 0 {
			large = append(large, name)
		}
	}
	return large
}
