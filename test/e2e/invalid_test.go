package e2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/rig"
)

// expectOthersUnharmed runs a small workflow for about each shard.
func expectOthersUnharmed(ns *rig.Namespace) {
	var names []string
	for i := range 8 {
		names = append(names, ns.Submit(fmt.Sprint("sound-", i), "", rig.Shell("main", "")))
	}
	for _, name := range names {
		ns.Expect(name, api.Succeeded)
	}
}

func TestInvalidObjectsFailWithTheCause(t *testing.T) {
	ns := sideBySide(t)
	work := rig.Shell("work", "")
	causes := map[string]string{}
	for name, bad := range map[string]struct {
		settings  string
		templates []string
		cause     string
	}{
		"missing-template":  {"", []string{steps("work", "absent"), work}, "absent"},
		"missing-parameter": {"", []string{steps("work"), rig.Shell("work", "", takesIn)}, "inputs.parameters.in"},
		"unknown-variable":  {"", []string{rig.Shell("main", "echo {{workflow.parameters.absent}}")}, "workflow.parameters.absent"},
		"cycle":             {"", []string{"{name: main, dag: {tasks: [{name: a, template: work, depends: b}, {name: b, template: work, depends: a}]}}", work}, "cycle"},
		"misspelt-body":     {"", []string{"{name: main, contianer: {image: i}}"}, "contianer"},
		"costly-quantity":   {`podResources: {limits: {memory: "1e-999999999"}}`, []string{rig.Shell("main", "")}, "podResources.limits.memory"},
		"wrong-type":        {"parallelism: [2]", []string{rig.Shell("main", "")}, "parallelism"},
		"unsupported-field": {"", []string{steps("work", "later"), work, rig.Shell("later", "", "metrics: {prometheus: [{name: m}]}")}, "metrics"},
	} {
		causes[ns.Submit(name, bad.settings, bad.templates...)] = bad.cause
	}
	empty := ns.Object("empty-spec", "")
	empty.Object["spec"] = map[string]any{}
	causes[ns.Create(empty)] = "entrypoint"

	expectOthersUnharmed(ns)
	for name, cause := range causes {
		expectText(t, "the message of "+name, ns.Expect(name, api.Failed).Status.Message, cause)
		if len(ns.Pods(name)) > 0 {
			t.Errorf("a pod was made for %s", ns.Describe(name))
		}
	}
}

func TestAnUndecodableStatusEndsThatWorkflowAlone(t *testing.T) {
	ns := sideBySide(t)
	for name, status := range map[string]string{
		"wrong-type": `{"nodes": {"x": {"children": 7}}}`,
		"bad-time":   `{"startedAt": "yesterday"}`,
		"bad-gzip":   `{"nodes": null, "compressedNodes": "bm90IGd6aXA="}`,
	} {
		ns.Submit(name, "", rig.Shell("main", rig.Sleep))
		awaitAlive(ns, name, "main")
		_, err := ns.WorkflowAPI.Patch(t.Context(), name, types.MergePatchType, []byte(`{"status": `+status+`}`), metav1.PatchOptions{})
		rig.Check(t, err)
		expectText(t, "the message of "+name, ns.Expect(name, api.Error).Status.Message, "status")
		awaitDead(ns, name, "main")
	}
	expectOthersUnharmed(ns)
}
