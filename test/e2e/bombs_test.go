package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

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

	var small, refusals []invariants.Wait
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
		refusals = append(refusals, invariants.Wait{Workflow: name, For: "its refusal", From: wf.Created, To: wf.Finished})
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
