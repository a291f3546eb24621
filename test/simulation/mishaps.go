package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

// planMishap decides whether a person will take a new pod away or, once it is on a node, the cluster will.
func (w *world) planMishap(l *life, kinds ...Fault) {
	faults := slices.DeleteFunc(kinds, func(f Fault) bool { return !slices.Contains(w.plan.Pods, f) })
	if len(faults) == 0 || !w.chance(mishapRate) {
		return
	}
	fault := pick(w.dice, faults...)
	w.after(w.between(w.plan.Latency/10, 2*w.plan.StepTime+10*w.plan.Latency), func() {
		if !l.removed && (!l.final && !l.lost || fault == podDeleted || fault == podErased) {
			w.noteFault(fault, l.key.Name)
			l.story.disturbed[l.nodeID] = true
			w.strikePod(fault, l)
		}
	})
}

// mishapRate is how many pods in a hundred meet with one, in a run that has them.
const mishapRate = 30

func disruption(reason string) *corev1.PodCondition {
	return &corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: "disrupted", LastTransitionTime: apimodel.Now(),
	}
}

func (w *world) strikePod(fault Fault, l *life) {
	switch fault {
	case podEvicted:
		l.disruption = disruption(corev1.PodReasonTerminationByKubelet)
		w.terminate(l, "Evicted")
	case podDrained:
		w.disrupt(l, "EvictionByEvictionAPI", l.pod.Status.Phase)
		w.remove(administrator, l, nil)
	case podDeleted:
		w.remove(administrator, l, pick(w.dice, nil, nil, new(int64(0))))
	case podErased:
		l.erased = true
		w.must(w.api.Patch(administrator, l.key, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
		w.remove(administrator, l, new(int64(0)))
	case nodeLost:
		l.lost = true
		w.after(w.troubleFor(w.between(time.Second, handOver)), func() {
			if !l.removed {
				w.disrupt(l, "DeletionByPodGC", corev1.PodFailed)
				w.remove(garbageCollector, l, new(int64(0)))
			}
		})
	}
}

// disrupt marks a pod as the control plane does before it deletes one.
func (w *world) disrupt(l *life, reason string, phase corev1.PodPhase) {
	l.disruption = disruption(reason)
	status := l.pod.Status
	status.Phase, status.Conditions = phase, append(slices.Clone(status.Conditions), *l.disruption)
	w.must(nil, w.api.SetStatus(administrator, l.key, l.pod.UID, status))
}

// planCollection may delete a finished pod at once, as a cluster with too many does. That must lose no result.
func (w *world) planCollection(l *life) {
	if slices.Contains(w.plan.Pods, podCollected) {
		w.after(w.hop(), func() {
			w.noteFault(podCollected, l.key.Name)
			w.remove(garbageCollector, l, new(int64(0)))
		})
	}
}

const garbageCollector = "garbage collector"

// collectGarbage deletes what has lost its owner, or never had one.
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
	return w.stories[owners[0].UID].removed
}
