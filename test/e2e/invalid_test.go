package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/rig"
	"oarlock.dev/oarlock/test/internal/witness"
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
		"misspelt-field":    {"", []string{rig.Shell("main", "", "retryStrategie: {}")}, "retryStrategie"},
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

func TestLimitBombsDelayNobody(t *testing.T) {
	const refusedWithin, memoryBound = time.Second, 256 << 20
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	// The count comes from a parameter, so that validation alone cannot stop these.
	const huge = "arguments: {parameters: [{name: n, value: '1000000000'}]}"
	work := rig.Shell("work", "", "inputs: {parameters: [{name: in, default: x}]}")
	var bombs []*unstructured.Unstructured
	for name, main := range map[string]string{
		"sequence":  steps(`work, withSequence: {count: "{{workflow.parameters.n}}"}`),
		"repeat":    steps("work, " + passes(`{{=sprig.repeat(asInt(workflow.parameters.n), "x")}}`)),
		"until":     dag(`work, withParam: "{{=toJson(sprig.until(asInt(workflow.parameters.n)))}}"`),
		"range":     steps("work, " + passes(`{{=len(map(1..9999, {map(1..9999, {# + len(workflow.parameters.n)})}))}}`)),
		"recursion": steps("main"),
		"doubling":  "{name: main, steps: [[{name: a, template: main}, {name: b, template: main}]]}",
	} {
		bombs = append(bombs, ns.Object(name, huge, main, work))
	}
	peaks := map[*rig.Replica]int{}
	for _, r := range fleet.Running() {
		peaks[r] = peakMemory(t, r)
	}

	var small, refusals []witness.Wait
	for i, bomb := range bombs {
		name := ns.Create(bomb)
		var others []string
		for j := range 6 { // Some of these share its replica.
			others = append(others, ns.Submit(fmt.Sprint("small-", i, "-", j), "", rig.Shell("main", "")))
		}
		wf := ns.AwaitEnd(name)
		if !wf.Status.Phase.Unsuccessful() || len(ns.Pods(name)) > 0 {
			t.Errorf("it was not refused: %s", ns.Describe(name))
		}
		refusals = append(refusals, witness.Wait{Workflow: name, For: "its refusal", From: wf.Created, To: wf.Finished})
		for _, other := range others {
			ns.Expect(other, api.Succeeded)
			small = append(small, ns.Waits(other)...)
		}
	}
	expectWithin(t, "bombs", refusals, refusedWithin)
	expectWithin(t, "beside bombs", small, noPause)
	for r, before := range peaks {
		if growth := peakMemory(t, r) - before; growth > memoryBound {
			t.Errorf("%s grew by %d MiB", r.Name(), growth>>20)
		}
	}
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory returns the most bytes that a replica has had resident. It fails the test if the replica has died.
func peakMemory(t *testing.T, r *rig.Replica) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.Pid()))
	rig.Check(t, err)
	kibibytes, err := strconv.Atoi(string(highWaterMark.FindSubmatch(status)[1]))
	rig.Check(t, err)
	return kibibytes << 10
}
