package pod

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// maxTeardown bounds the time from a container's exit to the kubelet's own, final deletion of its pod.
const maxTeardown = time.Minute

// interruption returns the outcome of a step that the cluster took away, or is taking away, before its work ended. The
// step's exit code then says nothing, because many programs answer SIGTERM with 0. It returns false if the step was not
// interrupted. end and ended are the results of workEnded.
func (v *view) interruption(end time.Time, ended bool) (Outcome, bool) {
	failed := v.Status.Phase == corev1.PodFailed
	disruption := v.disruption()
	switch {
	case failed && v.Status.Reason == "DeadlineExceeded" && ended && !v.pastDeadline(end):
		return Outcome{}, false
	case failed && v.Status.Message != "":
		return Outcome{Phase: api.Failed, Message: v.Status.Message}, true
	case v.terminal() && disruption != nil && disruption.Reason == corev1.PodReasonTerminationByKubelet:
		// If every container exits with 0, the kubelet calls the pod Succeeded and drops its own message.
		return Outcome{Phase: api.Failed, Message: disruption.Message}, true
	case v.DeletionTimestamp == nil && (disruption == nil || !failed || ended):
		return Outcome{}, false
	case v.DeletionTimestamp != nil && ended && !v.deletedBefore(end):
		return Outcome{}, false
	}
	if !v.terminal() && v.Spec.NodeName != "" {
		// Wait for the kubelet. The step may have ended a moment before the deletion, and a retry should not run beside
		// it.
		open := Outcome{Phase: v.underWay().Phase, Message: explain("pod is being deleted", v.disruptionCause())}
		if limit := v.DeletionTimestamp.Add(kubeletLag); v.now.Before(limit) {
			open.RecheckAt = limit
			return open, true
		}
		if v.mayStillUseLocks() {
			open.Message += "; it runs under a lock, so it is awaited until " + v.Spec.NodeName +
				" reports its end, is deleted or is marked out of service"
			return open, true
		}
	}
	return Outcome{Phase: api.Error, Message: LossCause(v.Pod)}, true
}

// mayStillUseLocks reports whether a deleted pod may still be running under a lock, on a Kubernetes node that is only
// cut off. A retry would inherit the lock, so it must not start. After a forced deletion the pod is taken to be dead.
func (p observed) mayStillUseLocks() bool {
	return p.Annotations[api.AnnotationPermits] != "" && StepLive(p.Pod) && ptr.Deref(p.DeletionGracePeriodSeconds, 0) > 0
}

// LossCause returns the message for the node of a pod that was deleted, from the pod's last known state.
func LossCause(p *corev1.Pod) string {
	return explain(statustext.PodDeletedPlainly.Message(), (observed{p}).disruptionCause())
}

// terminationTarget is the condition in which Kueue says why it deletes a pod.
const terminationTarget corev1.PodConditionType = "TerminationTarget"

// disruption returns the condition in which Kubernetes says why it takes the pod away, or nil.
func (p observed) disruption() *corev1.PodCondition {
	return p.condition(corev1.DisruptionTarget, corev1.ConditionTrue)
}

func (p observed) disruptionCause() string {
	if c := cmp.Or(p.disruption(), p.condition(terminationTarget, corev1.ConditionTrue)); c != nil {
		return explain(c.Reason, c.Message)
	}
	return p.Status.Message
}

// deletedBefore reports whether the pod's deletion may have caused an exit at the given time. Times have only whole
// seconds, so an exit in the same second counts as caused by it.
func (p observed) deletedBefore(exit time.Time) bool {
	if exit.IsZero() {
		return true
	}
	// A deletion raises the pod's generation. If the status has seen only an older one, the kubelet wrote it before it
	// knew.
	seen, deletion := p.Status.ObservedGeneration, p.Generation
	if Stopped(p.Pod) {
		deletion-- // The patch that stops a pod raises it too, and may have come last.
	}
	if seen > 0 && seen < deletion {
		return false
	}
	// Work out when the deletion was asked for. The deletionTimestamp is the end of its grace period.
	asked := p.DeletionTimestamp.Time
	if c := p.disruption(); c != nil {
		asked = c.LastTransitionTime.Time
	} else if grace := p.DeletionGracePeriodSeconds; grace != nil && *grace > 0 {
		asked = asked.Add(-time.Duration(*grace) * time.Second)
	} else if seen > 0 {
		// The kubelet's final deletion has overwritten the time of the first.
		asked = asked.Add(-maxTeardown)
	}
	return !exit.Before(asked)
}

func (p observed) pastDeadline(exit time.Time) bool {
	seconds, start := p.Spec.ActiveDeadlineSeconds, p.Status.StartTime
	return seconds != nil && (start == nil || exit.IsZero() || !exit.Before(start.Add(time.Duration(*seconds)*time.Second)))
}

// mayHaveBeenStopped reports whether the pod's final status could yet show that the cluster caused an exit. The kubelet
// gives its reason for an eviction only then. But there is an earlier sign: an eviction stops the sandbox along with
// the containers, whereas after a natural exit the sandbox is still up.
func (p observed) mayHaveBeenStopped(exit time.Time) bool {
	return p.DeletionTimestamp != nil || p.pastDeadline(exit) ||
		p.disruption() != nil ||
		p.condition(corev1.PodReadyToStartContainers, corev1.ConditionFalse) != nil
}
