//go:build linux

package node

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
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
	if !labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels)) || !meetsAffinity(pod.Spec.Affinity, node) {
		return "1 node(s) didn't match Pod's node affinity/selector"
	}
	return ""
}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(toleration corev1.Toleration) bool {
		return toleration.ToleratesTaint(klog.Background(), &taint, false)
	})
}

func meetsAffinity(affinity *corev1.Affinity, node *corev1.Node) bool {
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return true
	}
	terms := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	return slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		return len(term.MatchExpressions)+len(term.MatchFields) > 0 &&
			meets(term.MatchExpressions, node.Labels) && meets(term.MatchFields, labels.Set{"metadata.name": node.Name})
	})
}

var operators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpIn:           selection.In,
	corev1.NodeSelectorOpNotIn:        selection.NotIn,
	corev1.NodeSelectorOpExists:       selection.Exists,
	corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
	corev1.NodeSelectorOpGt:           selection.GreaterThan,
	corev1.NodeSelectorOpLt:           selection.LessThan,
}

func meets(requirements []corev1.NodeSelectorRequirement, values labels.Set) bool {
	for _, r := range requirements {
		if requirement, err := labels.NewRequirement(r.Key, operators[r.Operator], r.Values); err != nil || !requirement.Matches(values) {
			return false
		}
	}
	return true
}
