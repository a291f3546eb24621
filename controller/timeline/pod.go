package timeline

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
)

// podRecord is how far a node's latest pod has come.
type podRecord struct {
	uid types.UID
	// Each of these starts a stage, and is zero until the pod has come that far.
	admitted, scheduled, started time.Time
	// finishedAt is the stored end of its last container, and ended is when that was seen.
	finishedAt, ended time.Time
	exits             int
	// These are the latest reasons that Kubernetes gave for not scheduling the pod, and for not starting it.
	unscheduled, unstarted string
}

// SeePod records a version of a pod. now is the time at which a watch delivered it, and zero for a pod from a list.
func (r *Recorder) SeePod(p *corev1.Pod, now time.Time) {
	rec := &r.record(p.Annotations[api.AnnotationNodeID]).pod
	if rec.uid != p.UID {
		*rec = podRecord{uid: p.UID}
	}
	if rec.admitted.IsZero() && !api.Gated(p) {
		// No time is stored for this, but it follows the pod's creation closely.
		rec.admitted = cmp.Or(now.Round(0), p.CreationTimestamp.Time)
	}
	for _, c := range p.Status.Conditions {
		switch {
		case c.Type != corev1.PodScheduled:
		case c.Status == corev1.ConditionTrue && rec.scheduled.IsZero():
			rec.scheduled = within(c.LastTransitionTime.Time, now)
		case c.Status == corev1.ConditionFalse && c.Reason != corev1.PodReasonSchedulingGated:
			rec.unscheduled = explain(c.Reason, c.Message)
		}
	}
	rec.seeContainers(&p.Status, now)
}

func (rec *podRecord) seeContainers(status *corev1.PodStatus, now time.Time) {
	for _, list := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range list {
			if w := list[i].State.Waiting; w != nil && w.Reason != "ContainerCreating" && w.Reason != "PodInitializing" {
				rec.unstarted = explain(w.Reason, w.Message)
			}
		}
	}
	exits := 0
	for i := range status.ContainerStatuses {
		state := &status.ContainerStatuses[i].State
		if state.Running != nil && rec.started.IsZero() {
			rec.started = within(state.Running.StartedAt.Time, now)
		}
		if t := state.Terminated; t != nil {
			// If the container was never seen running, the present time says nothing about its start.
			rec.started = cmp.Or(rec.started, t.StartedAt.Time)
			rec.finishedAt = later(rec.finishedAt, t.FinishedAt.Time)
			exits++
		}
	}
	if exits > rec.exits {
		rec.exits, rec.ended = exits, now
	}
}

func explain(reason, message string) string {
	return strings.Trim(reason+": "+message, ": ")
}

// stages returns those that the pod has reached, with their starts in order.
func (rec *podRecord) stages(heldBy string) []Stage {
	stages := []Stage{
		{Name: Waiting, Cause: cmp.Or(heldBy, "the controller creates its pod")},
		{Name: Scheduling, Cause: rec.unscheduled, Start: rec.admitted},
		{Name: Starting, Cause: rec.unstarted, Start: rec.scheduled},
		{Name: Running, Start: rec.started},
	}
	for len(stages) > 1 && stages[len(stages)-1].Start.IsZero() {
		stages = stages[:len(stages)-1]
	}
	for i := 1; i < len(stages); i++ {
		stages[i].Start = later(stages[i].Start, stages[i-1].Start)
	}
	return stages
}
