//go:build linux

package node

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A snapshot is all that a run has to say about its pod.
type snapshot struct {
	startTime metav1.Time
	// generation is the last one that the run acted on. It tells a pod that was stopped from one that had ended.
	generation int64
	// ip is set once the pod's namespaces are made.
	ip string
	// initialized is set once every init container has succeeded, or started if it is a sidecar.
	initialized bool
	// done is set once nothing of the pod runs, or will.
	done bool
	// failure, if set, is the node's own reason to fail the pod.
	failure struct{ reason, message string }

	initContainers, containers []corev1.ContainerStatus
}

func finished(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

func isSidecar(c *corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

func succeeded(c corev1.ContainerStatus) bool {
	return c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
}

func all[T any](items []T, test func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !test(item) })
}

// aboutToFinish reports whether only clearing up is left, after which the pod is reported anyway.
func (s snapshot) aboutToFinish() bool {
	return all(slices.Concat(s.initContainers, s.containers), func(c corev1.ContainerStatus) bool { return c.State.Terminated != nil })
}

func (s snapshot) phase() corev1.PodPhase {
	hasRun := func(c corev1.ContainerStatus) bool {
		return c.State.Waiting == nil || c.LastTerminationState.Terminated != nil
	}
	switch {
	case s.done && s.failure.reason == "" && all(s.containers, succeeded):
		return corev1.PodSucceeded
	case s.done:
		return corev1.PodFailed
	case all(s.containers, hasRun):
		return corev1.PodRunning
	default:
		return corev1.PodPending
	}
}

// applyTo sets a pod's status as a kubelet would, and keeps the conditions that others own.
func (s snapshot) applyTo(pod *corev1.Pod, now metav1.Time) {
	status := &pod.Status
	status.Phase, status.ObservedGeneration = s.phase(), s.generation
	status.Reason, status.Message = s.failure.reason, s.failure.message
	status.StartTime = &s.startTime
	status.HostIP, status.HostIPs = hostIP, []corev1.HostIP{{IP: hostIP}}
	if s.ip != "" {
		status.PodIP, status.PodIPs = s.ip, []corev1.PodIP{{IP: s.ip}}
	}
	status.InitContainerStatuses, status.ContainerStatuses = s.initContainers, s.containers

	var incomplete, unready []string
	for i, c := range s.initContainers {
		sidecar := isSidecar(&pod.Spec.InitContainers[i])
		if !succeeded(c) && (!sidecar || c.Started == nil || !*c.Started) {
			incomplete = append(incomplete, c.Name)
		}
		if sidecar && !c.Ready {
			unready = append(unready, c.Name)
		}
	}
	for _, c := range s.containers {
		if !c.Ready {
			unready = append(unready, c.Name)
		}
	}
	initialized := condition(s.initialized, "ContainersNotInitialized", fmt.Sprint("containers with incomplete status: ", incomplete))
	ready := condition(len(unready) == 0, "ContainersNotReady", fmt.Sprint("containers with unready status: ", unready))
	switch status.Phase {
	case corev1.PodSucceeded:
		ready, initialized.Reason = corev1.PodCondition{Status: corev1.ConditionFalse, Reason: "PodCompleted"}, "PodCompleted"
	case corev1.PodFailed:
		ready = corev1.PodCondition{Status: corev1.ConditionFalse, Reason: "PodFailed"}
	}
	set := func(kind corev1.PodConditionType, c corev1.PodCondition) {
		c.Type = kind
		setCondition(status, c, now)
	}
	set(corev1.PodReadyToStartContainers, condition(s.ip != "" && !s.done, "", ""))
	set(corev1.PodInitialized, initialized)
	set(corev1.PodReady, ready)
	set(corev1.ContainersReady, ready)
	set(corev1.PodScheduled, corev1.PodCondition{Status: corev1.ConditionTrue})
}

// condition is true, or else false for the reason given.
func condition(holds bool, reason, message string) corev1.PodCondition {
	if holds {
		return corev1.PodCondition{Status: corev1.ConditionTrue}
	}
	return corev1.PodCondition{Status: corev1.ConditionFalse, Reason: reason, Message: message}
}

func setCondition(status *corev1.PodStatus, c corev1.PodCondition, now metav1.Time) {
	c.LastTransitionTime = now
	i := slices.IndexFunc(status.Conditions, func(old corev1.PodCondition) bool { return old.Type == c.Type })
	if i < 0 {
		status.Conditions = append(status.Conditions, c)
		return
	}
	if status.Conditions[i].Status == c.Status {
		c.LastTransitionTime = status.Conditions[i].LastTransitionTime
	}
	status.Conditions[i] = c
}

// newSnapshot returns the state of a pod of which nothing has started.
func newSnapshot(pod *corev1.Pod, now metav1.Time) snapshot {
	s := snapshot{startTime: now, generation: pod.Generation, initialized: len(pod.Spec.InitContainers) == 0}
	reason := "PodInitializing"
	if s.initialized {
		reason = reasonCreating
	}
	waiting := func(containers []corev1.Container) (statuses []corev1.ContainerStatus) {
		for _, c := range containers {
			statuses = append(statuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, Started: new(false), State: waitingState(reason, "")})
		}
		return statuses
	}
	s.initContainers, s.containers = waiting(pod.Spec.InitContainers), waiting(pod.Spec.Containers)
	return s
}

const reasonCreating = "ContainerCreating"

func waitingState(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// finish sets the final state of each container of a pod that has ended. Containers after an unfinished init container stay
// waiting.
func (s *snapshot) finish() {
	s.done = true
	for _, statuses := range [][]corev1.ContainerStatus{s.initContainers, s.containers} {
		for i := range statuses {
			switch c := &statuses[i]; {
			case c.State.Terminated != nil:
			case c.State.Waiting != nil && c.LastTerminationState.Terminated != nil:
				c.State, c.LastTerminationState = c.LastTerminationState, corev1.ContainerState{}
			case c.State.Running != nil || s.initialized:
				c.Ready, c.Started = false, new(false)
				c.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
					ExitCode: 137,
					Reason:   "ContainerStatusUnknown",
					Message:  "The container could not be located when the pod was terminated",
				}}
			}
		}
	}
}

// abandon fails a pod that an earlier run of the node may have started.
func abandon(pod *corev1.Pod, now metav1.Time) {
	s := newSnapshot(pod, now)
	if status := pod.Status; status.StartTime != nil && len(status.ContainerStatuses) == len(s.containers) {
		s.startTime, s.ip = *status.StartTime, status.PodIP
		s.initContainers, s.containers = status.InitContainerStatuses, status.ContainerStatuses
		s.initialized = s.initialized || status.Phase == corev1.PodRunning
	}
	s.failure.reason, s.failure.message = "Terminated", "Pod was terminated because the local cluster was stopped."
	s.finish()
	s.applyTo(pod, now)
	setCondition(&pod.Status, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet, Message: s.failure.message,
	}, now)
}
