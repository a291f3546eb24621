package fakekubelet

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// running returns the status of a pod whose init containers have ended, and whose others run.
func running(p *corev1.Pod, started time.Time) corev1.PodStatus {
	since := metav1.NewTime(started)
	status := corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &since}
	for _, c := range p.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, exited(c, started, started))
	}
	for _, c := range p.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: since}},
		})
	}
	return status
}

// succeeded returns the status of a pod whose containers have all exited with 0.
func succeeded(p *corev1.Pod, started, ended time.Time, last message) corev1.PodStatus {
	status := running(p, started)
	status.Phase = corev1.PodSucceeded
	for i, c := range p.Spec.Containers {
		status.ContainerStatuses[i] = exited(c, started, ended)
		if c.Name == last.container {
			status.ContainerStatuses[i].State.Terminated.Message = last.text
		}
	}
	return status
}

func exited(c corev1.Container, started, ended time.Time) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		Reason: "Completed", StartedAt: metav1.NewTime(started), FinishedAt: metav1.NewTime(ended),
	}}}
}
