//go:build linux

package node

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

const tooManyPods = "1 Too many pods"

// unavailable words a reason as the scheduler does.
func unavailable(reason string) string {
	return fmt.Sprintf("0/1 nodes are available: %s.", reason)
}

// misfit says why a pod may not run on a node, or returns "". Resource requests do not count:
// a workflow that was written for large machines is to run here as well.
func misfit(pod *corev1.Pod, node *corev1.Node) string {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	if node.Spec.Unschedulable && !tolerates(pod, cordon) {
		return "1 node(s) were unschedulable"
	}
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(pod, taint) {
			return "1 node(s) had untolerated taint(s)"
		}
	}
	// A term that cannot be parsed matches no node.
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return "1 node(s) didn't match Pod's node affinity/selector"
	}
	return ""
}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return scheduling.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, &taint, false)
}
