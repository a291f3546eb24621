package pod

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/config"
)

// PinByAffinity turns a pod's nodeName into a node affinity, because a gated pod may not have a nodeName.
func PinByAffinity(s *corev1.PodSpec) {
	if s.NodeName == "" {
		return
	}
	requireOfNode(s, byName(corev1.NodeSelectorOpIn, s.NodeName))
	s.NodeName = ""
	// A pod with a nodeName bypasses the scheduler, and so ignores cordons and NoSchedule taints. This keeps it so.
	s.Tolerations = append(slices.Clip(s.Tolerations), anyNoSchedule)
}

var anyNoSchedule = corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}

// WithoutPinToleration returns a copy of a pod without the toleration that PinByAffinity added, or nil if it has none.
func WithoutPinToleration(p *corev1.Pod) *corev1.Pod {
	last, terms := len(p.Spec.Tolerations)-1, requiredTerms(&p.Spec)
	namesNode := func(r corev1.NodeSelectorRequirement) bool { return r.Operator == corev1.NodeSelectorOpIn }
	if last < 0 || p.Spec.Tolerations[last] != anyNoSchedule || len(terms) == 0 || !slices.ContainsFunc(terms[0].MatchFields, namesNode) {
		return nil
	}
	without := *p
	without.Spec.Tolerations = p.Spec.Tolerations[:last]
	return &without
}

func requiredTerms(s *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if a := s.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}

// requiresLabel reports whether a pod's affinity admits only Kubernetes nodes that have a label with this value.
func requiresLabel(s *corev1.PodSpec, key, value string) bool {
	requires := func(r corev1.NodeSelectorRequirement) bool {
		return r.Key == key && r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, []string{value})
	}
	terms := requiredTerms(s)
	for _, term := range terms {
		if !slices.ContainsFunc(term.MatchExpressions, requires) {
			return false
		}
	}
	return len(terms) > 0
}

// avoidNodes keeps a pod off the named Kubernetes nodes. It goes by a label where it can, as Argo does, because some
// autoscalers ignore a pod whose affinity has matchFields.
func avoidNodes(s *corev1.PodSpec, names []string, switches config.Switches) {
	label := cmp.Or(switches.RetryNodeLabel, corev1.LabelHostname)
	var values, tooLong []string
	for _, name := range names {
		short, _, _ := strings.Cut(name, ".")
		switch {
		case name == "":
		case len(name) > content.LabelValueMaxLength:
			tooLong = append(tooLong, name)
		case label == corev1.LabelHostname:
			// Some clouds name a Node with its domain, and label it without.
			values = append(values, name, short)
		default:
			values = append(values, name)
		}
	}
	if len(values)+len(tooLong) == 0 || switches.RetryOnAnyNode {
		return
	}
	slices.Sort(values)
	term := byName(corev1.NodeSelectorOpNotIn, tooLong...)
	if len(values) > 0 {
		values = slices.Compact(values)
		term.MatchExpressions = []corev1.NodeSelectorRequirement{{Key: label, Operator: corev1.NodeSelectorOpNotIn, Values: values}}
	}
	requireOfNode(s, term)
}

// byName matches Kubernetes nodes by name, which need not equal their hostname label. A requirement on a field takes
// only one value, so there is one for each name.
func byName(operator corev1.NodeSelectorOperator, names ...string) (term corev1.NodeSelectorTerm) {
	for _, name := range names {
		term.MatchFields = append(term.MatchFields,
			corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: operator, Values: []string{name}})
	}
	return term
}

// requireOfNode adds requirements to a pod's node affinity. They go into every term, because a Kubernetes node need
// match only one term.
func requireOfNode(s *corev1.PodSpec, more corev1.NodeSelectorTerm) {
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
