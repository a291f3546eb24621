package pod

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/config"
)

func TestKubernetesNodesThatFailedAreAvoidedInEveryTerm(t *testing.T) {
	long := strings.Repeat("h", 64)
	for _, c := range []struct {
		hosts    []string
		switches config.Switches
		want     string
	}{
		{[]string{"h", "", "h"}, config.Switches{}, "matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [h]}]"},
		{[]string{"h.example"}, config.Switches{},
			"matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [h, h.example]}]"},
		{[]string{"h.example"}, config.Switches{RetryNodeLabel: "example.com/host"},
			"matchExpressions: [{key: example.com/host, operator: NotIn, values: [h.example]}]"},
		{[]string{long}, config.Switches{}, "matchFields: [{key: metadata.name, operator: NotIn, values: [" + long + "]}]"},
	} {
		r := request(t, plain, "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}, {}]}}}")
		r.AvoidNodes, r.Config.Switches = c.hosts, c.switches
		term := *decode[corev1.NodeSelectorTerm](t, c.want)
		same(t, build(t, r).Pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms,
			[]corev1.NodeSelectorTerm{term, term})
	}
}

func TestAvoidingKubernetesNodesCanBeTurnedOff(t *testing.T) {
	r := request(t, plain, "")
	r.AvoidNodes, r.Config.Switches.RetryOnAnyNode = []string{"h"}, true
	same(t, build(t, r).Pod.Spec.Affinity, nil)
}
