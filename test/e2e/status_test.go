package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestALargeWorkflowsNodesAreCompressed(t *testing.T) {
	ns := sideBySide(t)
	const items, size = 20, 100 << 10 // Twice what etcd would take uncompressed.
	name := ns.Submit("large", fmt.Sprintf("arguments: {parameters: [{name: text, value: %s}]}", strings.Repeat("x", size)),
		steps(fmt.Sprintf("ask, withSequence: {count: '%d'}, %s", items, passes("{{workflow.parameters.text}}")), "next"),
		"{name: ask, suspend: {}, "+takesIn+"}", rig.Shell("next", ""))
	last := fmt.Sprintf("ask(%d:%[1]d)", items-1)
	awaitPhase(ns, name, last, api.Running)
	ns.Do(name, client.Action{Verb: client.Resume})
	if got := len(input(ns.Expect(name, api.Succeeded).Node(last))); got != size {
		t.Errorf("the input has %d bytes, want %d", got, size)
	}
	ns.ExpectRuns(name, rig.Runs{"next": 1})

	stored, err := ns.WorkflowAPI.Get(t.Context(), name, metav1.GetOptions{})
	rig.Check(t, err)
	plain, _, _ := unstructured.NestedMap(stored.Object, "status", "nodes")
	if packed, _, _ := unstructured.NestedString(stored.Object, "status", "compressedNodes"); packed == "" || len(plain) > 0 {
		t.Errorf("the status has %d plain nodes and %d bytes of compressed ones", len(plain), len(packed))
	}
}

func TestOthersLabelsAndAnnotationsSurvive(t *testing.T) {
	ns := sideBySide(t)
	name := ns.Submit("labelled", "", steps("work", "next"), rig.Shell("work", rig.Block), rig.Shell("next", ""))
	awaitAlive(ns, name, "work")
	_, err := ns.WorkflowAPI.Patch(t.Context(), name, types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"team": "blue"}, "annotations": {"note": "mine"}}}`), metav1.PatchOptions{})
	rig.Check(t, err)
	ns.Signal(name, "work", "go")
	if wf := ns.Expect(name, api.Succeeded); wf.Labels["team"] != "blue" || wf.Annotations["note"] != "mine" {
		t.Errorf("it ended with labels %v and annotations %v", wf.Labels, wf.Annotations)
	}
}

func TestEvents(t *testing.T) {
	ns := sideBySide(t)
	ns.Expect(ns.Submit("good", "", rig.Shell("main", "")), api.Succeeded)
	ns.Expect(ns.Submit("bad", "", rig.Shell("main", "exit 3")), api.Failed)
	missing := []string{
		"good Normal WorkflowRunning: Workflow Running",
		"good Normal WorkflowSucceeded: Workflow completed",
		"bad Warning WorkflowFailed: main: Error (exit code 3)",
	}
	if cluster.Embedded() { // Another cluster may have turned these off.
		missing = append(missing,
			"good Normal WorkflowNodeRunning: Running node good",
			"good Normal WorkflowNodeSucceeded: Succeeded node good",
			"bad Warning WorkflowNodeFailed: Failed node bad: main: Error (exit code 3)")
	}
	defer func() {
		if len(missing) > 0 {
			t.Errorf("these never came: %q", missing)
		}
	}()
	rig.Await(t, "the events", func() bool {
		events, err := cluster.Kube.CoreV1().Events(ns.Name).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=Workflow,source=workflow-controller"})
		rig.Check(t, err)
		for _, e := range events.Items {
			seen := fmt.Sprintf("%s %s %s: %s", e.InvolvedObject.Name, e.Type, e.Reason, e.Message)
			missing = slices.DeleteFunc(missing, func(want string) bool { return want == seen })
		}
		return len(missing) == 0
	})
}
