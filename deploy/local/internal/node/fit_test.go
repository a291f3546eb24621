//go:build linux

package node

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestMisfit(t *testing.T) {
	requiring := func(terms string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
	}
	const taint = "taints: [{key: k, effect: NoSchedule}]"
	for _, test := range []struct{ pod, node, want string }{
		{"nodeSelector: {cores: '4'}", "", ""},
		{"nodeSelector: {gpu: ''}", "", "didn't match"},
		{requiring("{matchFields: [{key: metadata.name, operator: In, values: [here]}]}"), "", ""},
		{requiring("{matchFields: [{key: metadata.name, operator: NotIn, values: [here]}]}"), "", "didn't match"},
		{requiring("{}, {matchExpressions: [{key: cores, operator: Gt, values: ['2']}]}"), "", ""},
		{requiring("{}"), "", "didn't match"},
		{"", "unschedulable: true", "unschedulable"},
		{"", taint, "untolerated"},
		{"tolerations: [{key: k, operator: Exists}]", taint, ""},
	} {
		var pod corev1.Pod
		var node corev1.Node
		node.Name, node.Labels = "here", map[string]string{"cores": "4"}
		for target, text := range map[any]string{&pod.Spec: test.pod, &node.Spec: test.node} {
			if err := yaml.UnmarshalStrict([]byte(text), target); err != nil {
				t.Fatal(err)
			}
		}
		if got := misfit(&pod, &node); !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
