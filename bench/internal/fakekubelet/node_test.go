package fakekubelet

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

func argoPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{api.LabelInstanceID: "one"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: api.APIVersion, Kind: "Workflow", Name: "wf", UID: "u", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{{Name: "init", Env: []corev1.EnvVar{
				{Name: "ARGO_NODE_ID", Value: "wf-1"},
				{Name: "ARGO_INCLUDE_SCRIPT_OUTPUT", Value: "true"},
				{Name: "ARGO_TEMPLATE", Value: `{"outputs":{"parameters":[{"name":"p","valueFrom":{"path":"/p"}}]}}`},
			}}},
			Containers: []corev1.Container{{Name: "wait"}, {Name: "main"}},
		},
	}
}

func TestOnlyArgosPodsGetATaskResult(t *testing.T) {
	const want = `{"kind":"WorkflowTaskResult","apiVersion":"argoproj.io/v1alpha1","metadata":{"name":"wf-1","labels":{` +
		`"workflows.argoproj.io/controller-instanceid":"one","workflows.argoproj.io/report-outputs-completed":"true","workflows.argoproj.io/workflow":"wf"},` +
		`"ownerReferences":[{"apiVersion":"argoproj.io/v1alpha1","kind":"Workflow","name":"wf","uid":"u"}]},` +
		`"outputs":{"parameters":[{"name":"p","value":"x"}],"result":"x"}}`
	p := argoPod()
	if got, err := argoTaskResult(p, "x"); string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	// Oarlock gives its pods Argo's variables too.
	p.Annotations = map[string]string{api.AnnotationFence: "any"}
	for _, other := range []*corev1.Pod{p, {}} {
		if got, err := argoTaskResult(other, "x"); got != nil || err != nil {
			t.Errorf("got %s, %v", got, err)
		}
	}
}

func TestEveryContainerExits(t *testing.T) {
	status := succeeded(argoPod(), time.Unix(1, 0), time.Unix(2, 0), message{"main", "last words"})
	got := map[string]string{}
	for _, c := range append(status.InitContainerStatuses, status.ContainerStatuses...) {
		got[c.Name] = c.State.Terminated.Reason + c.State.Terminated.Message
	}
	if status.Phase != corev1.PodSucceeded || got["init"] != "Completed" || got["wait"] != "Completed" || got["main"] != "Completedlast words" {
		t.Errorf("%s with %v", status.Phase, got)
	}
}
