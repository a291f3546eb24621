package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/apimodel"
)

// planPodFault may schedule a fault for a pod. The fault is one of the given kinds that the plan also has.
func (w *world) planPodFault(ph *podHistory, kinds ...Fault) {
	faults := slices.DeleteFunc(kinds, func(f Fault) bool { return !slices.Contains(w.plan.Pods, f) })
	if len(faults) == 0 || !w.chance(podFaultRate) {
		return
	}
	fault := pick(w.random, faults...)
	w.after(w.between(w.plan.Latency/10, 2*w.plan.StepTime+10*w.plan.Latency), func() {
		if !ph.removed && (!ph.final && !ph.lost || fault == podDeleted || fault == podErased) {
			w.noteFault(fault, ph.key.Name)
			ph.workflow.disturbed[ph.nodeID] = true
			w.strikePod(fault, ph)
		}
	})
}

// podFaultRate is the percentage of pods that get a fault, in a run that has such faults.
const podFaultRate = 30

func disruption(reason string) *corev1.PodCondition {
	return &corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: "disrupted", LastTransitionTime: apimodel.Now(),
	}
}

func (w *world) strikePod(fault Fault, ph *podHistory) {
	switch fault {
	case podEvicted:
		ph.disruption = disruption(corev1.PodReasonTerminationByKubelet)
		w.terminate(ph, "Evicted")
	case podDrained:
		w.disrupt(ph, "EvictionByEvictionAPI", ph.pod.Status.Phase)
		w.remove(administrator, ph, nil)
	case podDeleted:
		w.remove(administrator, ph, pick(w.random, nil, nil, new(int64(0))))
	case podErased:
		ph.erased = true
		w.patch(administrator, ph.key, `{"metadata":{"finalizers":null}}`)
		w.remove(administrator, ph, new(int64(0)))
	case nodeLost:
		ph.lost = true
		w.after(w.troubleFor(w.between(time.Second, handOver)), func() {
			if !ph.removed {
				w.disrupt(ph, "DeletionByPodGC", corev1.PodFailed)
				w.remove(garbageCollector, ph, new(int64(0)))
			}
		})
	}
}

// disrupt marks a pod as the control plane does before it deletes one.
func (w *world) disrupt(ph *podHistory, reason string, phase corev1.PodPhase) {
	ph.disruption = disruption(reason)
	status := ph.pod.Status
	status.Phase, status.Conditions = phase, append(slices.Clone(status.Conditions), *ph.disruption)
	w.must(nil, w.api.SetStatus(administrator, ph.key, ph.pod.UID, status))
}

// planCollection may delete a finished pod at once, as Kubernetes' pod GC does when there are too many. No result may be
// lost by that.
func (w *world) planCollection(ph *podHistory) {
	if slices.Contains(w.plan.Pods, podCollected) {
		w.after(w.hop(), func() {
			w.noteFault(podCollected, ph.key.Name)
			w.remove(garbageCollector, ph, new(int64(0)))
		})
	}
}

const garbageCollector = "garbage collector"

// collectGarbage is Kubernetes' garbage collector. It deletes the objects whose owner is gone.
func (w *world) collectGarbage(c apimodel.Change) {
	gainedOwner := c.After != nil && (c.Before == nil || len(c.Before.GetOwnerReferences()) == 0)
	if (c.Resource == apimodel.Workflows || c.Resource == apimodel.CronWorkflows) && c.After == nil || gainedOwner && w.isOrphan(c.After) {
		w.after(w.between(time.Millisecond, time.Second), func() {
			for _, resource := range []string{apimodel.Workflows, apimodel.Pods, apimodel.TaskResults} {
				for _, o := range w.api.All(resource) {
					if w.isOrphan(o) {
						w.must(nil, w.api.Delete(garbageCollector, apimodel.KeyOf(resource, o), metav1.DeleteOptions{}))
					}
				}
			}
		})
	}
}

func (w *world) isOrphan(o apimodel.Object) bool {
	owners := o.GetOwnerReferences()
	switch {
	case len(owners) == 0:
		return false
	case owners[0].Kind == api.KindCronWorkflow:
		return w.cron.removed
	}
	return w.workflows[owners[0].UID].removed
}
