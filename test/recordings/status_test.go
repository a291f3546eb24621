package recordings

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// runningStatus is that of a pod whose init containers have ended, and whose others are ready.
func runningStatus(pod *corev1.Pod, ip netip.Addr, now metav1.Time) corev1.PodStatus {
	status := corev1.PodStatus{
		Phase: corev1.PodRunning, QOSClass: pod.Status.QOSClass, PodIP: ip.String(), StartTime: &now, Conditions: conditions(corev1.ConditionTrue, now),
	}
	for _, c := range pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: true, State: exited(0, now, now)})
	}
	for _, c := range pod.Spec.Containers {
		state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: true, State: state})
	}
	return status
}

// endedStatus follows runningStatus. Argo's wait container succeeds whatever the main one did.
func endedStatus(running corev1.PodStatus, code int32, now metav1.Time) corev1.PodStatus {
	status := *running.DeepCopy()
	status.Phase, status.Conditions = corev1.PodSucceeded, conditions(corev1.ConditionFalse, now)
	if code != 0 {
		status.Phase = corev1.PodFailed
	}
	for i := range status.ContainerStatuses {
		c := &status.ContainerStatuses[i]
		c.Ready, c.State = false, exited(0, *status.StartTime, now)
		if c.Name == "main" {
			c.State = exited(code, *status.StartTime, now)
		}
	}
	return status
}

func conditions(ready corev1.ConditionStatus, now metav1.Time) []corev1.PodCondition {
	return []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: now}}
}

func exited(code int32, started, ended metav1.Time) corev1.ContainerState {
	state := &corev1.ContainerStateTerminated{ExitCode: code, Reason: "Completed", StartedAt: started, FinishedAt: ended}
	if code != 0 {
		state.Reason = "Error"
	}
	return corev1.ContainerState{Terminated: state}
}
