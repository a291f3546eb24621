package pod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// restarts reports whether the kubelet will start a container again after an exit. A container's rules
// come before its own policy, and that before the pod's.
func (p observed) restarts(name string, exit *corev1.ContainerStateTerminated) bool {
	if p.restartsAll() {
		return true
	}
	policy := p.Spec.RestartPolicy
	if c := find(p.Spec.Containers, name); c != nil && c.RestartPolicy != nil {
		if actionAfter(c, exit) != "" {
			return true
		}
		policy = corev1.RestartPolicy(*c.RestartPolicy)
	}
	return policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && exit.ExitCode != 0
}

// restartsAll reports whether one container's exit has the kubelet stop the others, and start them all again.
func (p observed) restartsAll() bool {
	if p.condition(corev1.AllContainersRestarting, corev1.ConditionTrue) != nil {
		return true
	}
	for c := range allContainers(&p.Spec) {
		if len(c.RestartPolicyRules) == 0 {
			continue
		}
		for _, s := range p.statuses() {
			if exit := s.State.Terminated; s.Name == c.Name && exit != nil &&
				actionAfter(c, exit) == corev1.ContainerRestartRuleActionRestartAllContainers {
				return true
			}
		}
	}
	return false
}

// actionAfter returns the action of the first of a container's rules that matches an exit, or "".
func actionAfter(c *corev1.Container, exit *corev1.ContainerStateTerminated) corev1.ContainerRestartRuleAction {
	for _, rule := range c.RestartPolicyRules {
		on := rule.ExitCodes
		if on != nil && slices.Contains(on.Values, exit.ExitCode) == (on.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn) {
			return rule.Action
		}
	}
	return ""
}
