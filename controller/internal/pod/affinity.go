package pod

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PinByAffinity replaces nodeName, which a gated pod may not have.
func PinByAffinity(s *corev1.PodSpec) {
	if s.NodeName != "" {
		requireOfHost(s, corev1.NodeSelectorOpIn, []string{s.NodeName})
		s.NodeName = ""
	}
}

func (b *builder) avoidHosts() {
	hosts := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(b.AvoidHosts))), func(h string) bool { return h == "" })
	if len(hosts) > 0 {
		requireOfHost(&b.pod.Spec, corev1.NodeSelectorOpNotIn, hosts)
	}
}

// requireOfHost adds its requirements to every term, because a host need match only one.
func requireOfHost(s *corev1.PodSpec, operator corev1.NodeSelectorOperator, hosts []string) {
	a := cmp.Or(s.Affinity.DeepCopy(), &corev1.Affinity{})
	a.NodeAffinity = cmp.Or(a.NodeAffinity, &corev1.NodeAffinity{})
	required := cmp.Or(a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{})
	if len(required.NodeSelectorTerms) == 0 {
		required.NodeSelectorTerms = make([]corev1.NodeSelectorTerm, 1)
	}
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		// These are names of Nodes, which need not equal their hostname labels. A field requirement takes one value.
		for _, host := range hosts {
			term.MatchFields = append(term.MatchFields, corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: operator, Values: []string{host}})
		}
	}
	a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = required
	s.Affinity = a
}
