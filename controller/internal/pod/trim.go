package pod

import corev1 "k8s.io/api/core/v1"

// Trim drops, in place, what neither Assess nor the reconciler reads. A trimmed pod
// may be patched, but never sent as an update.
func Trim(p *corev1.Pod) {
	p.ManagedFields = nil
	keepArgoLayout(p)
	readMarksFromLabels(p)
	delete(p.Annotations, annotationScript)
	s := &p.Spec
	*s = corev1.PodSpec{
		NodeName: s.NodeName, SchedulingGates: s.SchedulingGates, RestartPolicy: s.RestartPolicy,
		ActiveDeadlineSeconds: s.ActiveDeadlineSeconds, TerminationGracePeriodSeconds: s.TerminationGracePeriodSeconds,
		InitContainers: s.InitContainers, Containers: s.Containers, Resources: s.Resources, Volumes: pvcsAmong(s.Volumes),
	}
	for c := range allContainers(s) {
		*c = corev1.Container{
			Name: c.Name, Env: declaringVariables(c.Env), Resources: c.Resources,
			RestartPolicy: c.RestartPolicy, RestartPolicyRules: c.RestartPolicyRules,
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{p.Status.InitContainerStatuses, p.Status.ContainerStatuses} {
		for i, c := range statuses {
			statuses[i] = corev1.ContainerStatus{
				Name: c.Name, State: c.State, LastTerminationState: c.LastTerminationState, Ready: c.Ready, RestartCount: c.RestartCount,
			}
		}
	}
}

func pvcsAmong(volumes []corev1.Volume) (pvcs []corev1.Volume) {
	for _, v := range volumes {
		if v.PersistentVolumeClaim != nil {
			pvcs = append(pvcs, v)
		}
	}
	return pvcs
}
