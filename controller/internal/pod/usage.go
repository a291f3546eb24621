package pod

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
)

// units holds, for each resource, the amount that counts as 1 when it is held for one second. For any other resource
// that amount is 1.
var units = map[corev1.ResourceName]float64{
	corev1.ResourceMemory:           100 << 20,
	corev1.ResourceStorage:          10 << 30,
	corev1.ResourceEphemeralStorage: 10 << 30,
}

// resourcesDuration returns what the containers requested, times how long they ran. As in Argo, a container that requests
// nothing counts as 100m of CPU and 100Mi of memory.
func (p observed) resourcesDuration() api.ResourcesDuration {
	seconds := map[string]int64{}
	for _, c := range p.statuses() {
		if start := startOf(c.State); !start.IsZero() && c.State.Terminated != nil {
			seconds[c.Name] = max(0, c.State.Terminated.FinishedAt.Unix()-start.Unix())
		}
	}
	total := api.ResourcesDuration{}
	podLevel := p.Spec.Resources
	for _, c := range slices.Concat(p.Spec.Containers, p.Spec.InitContainers) {
		// The pod's own resources count once, for the first container that has none.
		if podLevel != nil && len(c.Resources.Limits)+len(c.Resources.Requests) == 0 {
			c.Resources, podLevel = *podLevel, nil
		}
		asked := corev1.ResourceList{}
		maps.Copy(asked, c.Resources.Limits)
		maps.Copy(asked, c.Resources.Requests)
		milli := map[corev1.ResourceName]float64{corev1.ResourceCPU: 100, corev1.ResourceMemory: 1000 * units[corev1.ResourceMemory]}
		for name, amount := range asked {
			milli[name] = float64(amount.MilliValue())
		}
		for name, amount := range milli {
			total[name] += int64(amount * float64(seconds[c.Name]) / (1000 * cmp.Or(units[name], 1)))
		}
	}
	return total
}
