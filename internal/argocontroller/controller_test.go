package argocontroller

import (
	"encoding/json"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"
)

func deployment(t *testing.T, container string) *appsv1.Deployment {
	t.Helper()
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "argo", Name: "main"}}
	if err := yaml.UnmarshalStrict([]byte("containers: [{name: proxy, image: envoy}, "+container+"]"), &d.Spec.Template.Spec); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestSettingsAreReadFromTheSpec(t *testing.T) {
	type settings struct {
		found                       bool
		version, configMap, managed string
		election                    bool
	}
	const usual = "workflow-controller-configmap"
	for container, want := range map[string]settings{
		`{image: "example.com:5000/argoproj/workflow-controller:v3.7.18@sha256:ab"}`: {true, "3.7.18", usual, "", true},
		`{image: "mirror/x:latest", command: [/bin/workflow-controller], args: [--configmap, mine, --namespaced],
		  env: [{name: LEADER_ELECTION_DISABLE, value: "true"}]}`: {true, "", "mine", "argo", false},
		`{image: "argo-workflow-controller:3.5.2-debian", args: [--namespaced=true, "--managed-namespace=$(TEAM)"],
		  env: [{name: TEAM, value: a}, {name: ARGO_CONFIGMAP, value: other}]}`: {true, "3.5.2", "other", "a", true},
		`{image: "workflow-controller:v4.1", args: [--managed-namespace, a],
		  env: [{name: LEADER_ELECTION_DISABLE, valueFrom: {configMapKeyRef: {key: k}}}]}`: {true, "4.1", usual, "", false},
		`{image: "mirror/x:1.2", command: [start.sh], env: [{name: LEADER_ELECTION_IDENTITY}]}`:          {true, "1.2", usual, "", true},
		`{image: "argocli:v3.7.18", args: [server]}`:                                                     {false, "", usual, "", true},
		`{image: "oarlock:dev", command: [oarlock-controller], env: [{name: LEADER_ELECTION_IDENTITY}]}`: {false, "", usual, "", true},
	} {
		c, found := Of(deployment(t, container))
		if got := (settings{found, c.Version(), c.ConfigMap(), c.ManagedNamespace(), c.LeaderElection()}); got != want {
			t.Errorf("%s: got %+v, want %+v", container, got, want)
		}
	}
}

func TestThePatchAddsTheFilterAndKeepsTheRest(t *testing.T) {
	d := deployment(t, `{name: controller, image: workflow-controller, args: [--qps, "9"], env: [{name: A, value: b}]}`)
	before, _ := Of(d)
	text, err := json.Marshal(d)
	for i := 0; i < 2 && err == nil; i++ {
		text, err = strategicpatch.StrategicMergePatch(text, Filter{Image: "oarlock:1"}.Patch(before), d)
	}
	patched := &appsv1.Deployment{}
	if err != nil || json.Unmarshal(text, patched) != nil {
		t.Fatal(err, string(text))
	}
	after, _ := Of(patched)
	if before.Filtered() || !after.Filtered() || !after.SparesOffloadedNodes() || len(after.Pod.InitContainers) != 1 ||
		after.Flag("qps") != "9" || after.Variable("A") != "b" || len(after.Pod.Containers) != 2 {
		t.Errorf("got %s", text)
	}
	for i := range after.Pod.Containers {
		after.Pod.Containers[i].Args = []string{"--server=https://kubernetes.default"}
	}
	if after.Filtered() {
		t.Error("a controller that is told to go round the filter counts as filtered")
	}
}

func TestAPodCountsUntilItsControllerCannotRunAgain(t *testing.T) {
	p := &corev1.Pod{Spec: deployment(t, `{name: controller, image: workflow-controller}`).Spec.Template.Spec}
	expect := func(state string, want int32) {
		t.Helper()
		if c, _ := Of(p); c.Replicas != want {
			t.Errorf("%s: %d replicas, want %d", state, c.Replicas, want)
		}
	}
	expect("pending", 1)
	p.DeletionTimestamp = new(metav1.Now())
	expect("terminating", 1)
	p.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "controller", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}},
	}
	expect("terminated", 0)
	p.DeletionTimestamp = nil
	expect("crashed", 1)
}
