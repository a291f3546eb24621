package reconciler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// A step ends when its containers exit, but the scheduler counts its pod until the phase is final, a second
// or two later. A large pod that followed at once could be Unschedulable, and have an autoscaler add a node
// for nothing. So it stays behind its gate meanwhile, for up to maxOverlapWait.
const maxOverlapWait = 3 * time.Second

// largeRequests says from what amount a request counts. Any amount of another resource, such as a GPU, does.
var largeRequests = corev1.ResourceList{
	corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("2Gi"), corev1.ResourceEphemeralStorage: resource.MustParse("10Gi"),
}

// overlapWaits returns, by name, the gated pods that wait for others and those others, with the end of the wait.
func (l ledger) overlapWaits(pods map[string]*corev1.Pod, gone map[string]bool, now time.Time) map[string]time.Time {
	type leaving struct {
		name     string
		exitedAt time.Time
		large    []corev1.ResourceName
	}
	var gated []*corev1.Pod
	for _, p := range pods {
		if api.Gated(p) && l.standing(p) == current {
			gated = append(gated, p)
		}
	}
	if len(gated) == 0 {
		return nil
	}
	var earlier []leaving
	for name, p := range pods {
		counted := p.Spec.NodeName != "" && p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed
		if counted && !gone[name] && l.standing(p) == spent {
			earlier = append(earlier, leaving{name, pod.LastExit(p.Status.ContainerStatuses), largeResources(p)})
		}
	}
	if len(earlier) == 0 {
		return nil
	}
	waits := map[string]time.Time{}
	for _, next := range gated {
		// The API server's clock must not prolong the wait by running ahead.
		until := next.CreationTimestamp.Add(maxOverlapWait)
		if !now.Before(until) || until.Sub(now) > 2*maxOverlapWait {
			continue
		}
		large := largeResources(next)
		for _, e := range earlier {
			// One that exited later was no reason for this one to start.
			if !e.exitedAt.After(next.CreationTimestamp.Add(time.Second)) && slices.ContainsFunc(e.large, func(name corev1.ResourceName) bool { return slices.Contains(large, name) }) {
				waits[next.Name] = until
				if until.After(waits[e.name]) {
					waits[e.name] = until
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
