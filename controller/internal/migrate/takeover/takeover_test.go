package takeover

import (
	"maps"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

func TestOnlyARetryThatArgoHasNotGoneOnFromIsResumed(t *testing.T) {
	ours := map[string]string{api.AnnotationFence: "an earlier run's", api.AnnotationFinished: "1/1"}
	running := map[string]*api.Node{"a": {ID: "a", Type: api.TypePod, Phase: api.Running, StartedAt: metav1.Now()}}
	for name, c := range map[string]struct {
		annotations map[string]string
		nodes       map[string]*api.Node
		want        bool
	}{
		"Oarlock had finished it":                {ours, nil, true},
		"Oarlock had finished it, Argo went on":  {ours, running, false},
		"Argo had finished it":                   {nil, nil, true},
		"Argo had finished it, and went on, too": {nil, running, false},
	} {
		wf := &api.Workflow{ObjectMeta: metav1.ObjectMeta{Annotations: maps.Clone(c.annotations)}, Status: api.Status{
			Phase: api.Running, Nodes: maps.Clone(c.nodes), Conditions: []api.Condition{{Type: api.ConditionCompleted, Status: metav1.ConditionFalse}},
		}}
		if Inherited(wf) {
			convert(wf, nil, nil)
		}
		if _, marked := wf.Annotations[api.AnnotationFinished]; marked != c.want {
			t.Errorf("%s: its being marked as retried is %t", name, marked)
		}
	}
}
