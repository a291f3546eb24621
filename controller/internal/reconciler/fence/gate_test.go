package fence

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

func TestAWorkflowCannotOverrideTheMarksOrBypassTheGate(t *testing.T) {
	p := NewPodIndex(workflowAt(7), owner).Gate(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{api.LabelShard: "9", api.LabelCompleted: "true", api.LabelInstanceID: "other"},
			Annotations: map[string]string{api.AnnotationAdmitted: "true", api.AnnotationNodeID: "x", api.AnnotationFence: "x"},
		},
		Spec: corev1.PodSpec{NodeName: "host"},
	}, "n", "3", "")

	wantLabels := map[string]string{api.LabelShard: "3", api.LabelCompleted: "false"}
	wantAnnotations := map[string]string{api.AnnotationNodeID: "n", api.AnnotationFence: "lease/2/uid/7"}
	if !reflect.DeepEqual(p.Labels, wantLabels) || !reflect.DeepEqual(p.Annotations, wantAnnotations) ||
		!api.Gated(p) || !HasResultFinalizer(p) {
		t.Errorf("metadata: %+v", p.ObjectMeta)
	}
	pin := p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0]
	if p.Spec.NodeName != "" || pin.Key != "metadata.name" || pin.Values[0] != "host" {
		t.Errorf("nodeName %q, affinity %+v", p.Spec.NodeName, pin)
	}
}

func TestAPodThatLostAMarkAsItWasCreatedIsRejectedForGood(t *testing.T) {
	for name, c := range map[string]struct {
		edit      func(*corev1.Pod)
		cause     string
		permanent bool
	}{
		"as it was sent":        {func(*corev1.Pod) {}, "", false},
		"no gate":               {func(p *corev1.Pod) { p.Spec.SchedulingGates = nil }, "lost its scheduling gate", true},
		"no finalizer":          {func(p *corev1.Pod) { p.Finalizers = nil }, "lost its finalizer", true},
		"no stamp":              {func(p *corev1.Pod) { delete(p.Annotations, api.AnnotationFence) }, "lost its annotation", true},
		"no shard label":        {func(p *corev1.Pod) { delete(p.Labels, api.LabelShard) }, "lost its label", true},
		"another shard's label": {func(p *corev1.Pod) { p.Labels[api.LabelShard] = "4" }, "another shard", false},
		"an earlier pod":        {func(p *corev1.Pod) { *p = *createdBy(owner, 6) }, "has yet to go", false},
	} {
		p := createdBy(owner, 7)
		c.edit(p)
		got := NewPodIndex(workflowAt(7), owner).Reject(p, "3")
		if !strings.Contains(got.Cause, c.cause) || (got.Cause == "") != (c.cause == "") || got.Permanent != c.permanent {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
