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
		requireOfHost(s, byName(corev1.NodeSelectorOpIn, s.NodeName))
		s.NodeName = ""
	}
}

func (b *builder) avoidHosts() {
	hosts := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(b.AvoidHosts))), func(h string) bool { return h == "" })
	switch label := b.Config.Switches.HostLabel; {
	case len(hosts) == 0:
	case label == "":
		requireOfHost(&b.pod.Spec, byName(corev1.NodeSelectorOpNotIn, hosts...))
	default:
		requireOfHost(&b.pod.Spec, corev1.NodeSelectorTerm{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: label, Operator: corev1.NodeSelectorOpNotIn, Values: hosts}},
		})
	}
}

// byName matches names of Nodes, which need not equal their hostname labels. A field requirement takes one value.
func byName(operator corev1.NodeSelectorOperator, hosts ...string) (term corev1.NodeSelectorTerm) {
	for _, host := range hosts {
		term.MatchFields = append(term.MatchFields, corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: operator, Values: []string{host}})
	}
	return term
}

// requireOfHost adds its requirements to every term, because a host need match only one.
func requireOfHost(s *corev1.PodSpec, more corev1.NodeSelectorTerm) {
	a := cmp.Or(s.Affinity.DeepCopy(), &corev1.Affinity{})
	a.NodeAffinity = cmp.Or(a.NodeAffinity, &corev1.NodeAffinity{})
	required := cmp.Or(a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{})
	if len(required.NodeSelectorTerms) == 0 {
		required.NodeSelectorTerms = make([]corev1.NodeSelectorTerm, 1)
	}
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		term.MatchFields = append(term.MatchFields, more.MatchFields...)
		term.MatchExpressions = append(term.MatchExpressions, more.MatchExpressions...)
	}
	a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = required
	s.Affinity = a
}
