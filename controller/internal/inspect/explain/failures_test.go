package explain

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inspect/locklist"
	"oarlock.dev/oarlock/controller/internal/inspect/lookup"
)

// workflow makes the workflow "w" from one line for each node: NAME|TYPE|PHASE|BOUNDARY|CHILDREN|MESSAGE. The first is the root.
func workflow(message string, lines ...string) *run {
	wf := &api.Workflow{Status: api.Status{Message: message, Phase: api.Failed, Nodes: map[string]*api.Node{}}}
	wf.Name = "w"
	for _, line := range lines {
		f := append(strings.Split(line, "|"), "", "", "")
		n := &api.Node{ID: api.NodeID("w", f[0]), Name: f[0], DisplayName: f[0], Type: api.NodeType(f[1]), Phase: api.Phase(f[2]), Message: f[5]}
		n.Flag.Retried = strings.HasSuffix(f[0], ")") && !strings.Contains(f[0], ":")
		if f[3] != "" {
			n.BoundaryID = api.NodeID("w", f[3])
		}
		for _, child := range strings.Fields(f[4]) {
			n.Children = append(n.Children, api.NodeID("w", child))
		}
		wf.Status.Nodes[n.ID] = n
	}
	return newRun(&lookup.Found{Workflow: wf})
}

func TestOnlyRootFailuresAreNamed(t *testing.T) {
	const exit1, terminated = "main: Error (exit code 1)", "workflow shutdown with strategy:  Terminate"
	for name, c := range map[string]struct {
		run  *run
		want string
	}{
		"a spec that was refused": {workflow("invalid spec"), "[: invalid spec]"},
		"nested steps": {workflow("child 'x' failed",
			"w|Steps|Failed|||child 'x' failed", "w[0]|StepGroup|Failed|w||child 'x' failed", "w[0].a|Steps|Failed|w||child 'y' failed",
			"w[0].a[0]|StepGroup|Failed|w[0].a||child 'y' failed", "w[0].a[0].b|Pod|Failed|w[0].a||"+exit1,
		), "[a.b: " + exit1 + "]"},
		"a failure that was passed over": {workflow("",
			"w|Steps|Failed", "w[0]|StepGroup|Succeeded|w", "w[0].a|Pod|Failed|w||first", "w[1]|StepGroup|Failed|w", "w[1].b|Pod|Error|w||second",
		), "[b: second]"},
		"a task that another went on after": {workflow("",
			"w|DAG|Failed", "w.a|Pod|Failed|w|w.b|first", "w.b|Pod|Failed|w|w.c|second", "w.c|Skipped|Omitted|w",
		), "[b: second]"},
		"nothing but such a task": {workflow("", "w|DAG|Failed", "w.a|Pod|Failed|w|w.b|first", "w.b|Pod|Succeeded|w"), "[a: first]"},
		"a task whose hook ran": {workflow("",
			"w|DAG|Failed", "w.a|Pod|Failed|w|w.a.onExit|first", "w.a.onExit|Pod|Succeeded|w", "w.b|Pod|Failed|w||second",
		), "[a: first b: second]"},
		"attempts": {workflow("",
			"w|DAG|Failed", "w.a|Retry|Failed|w||No more retries left", "w.a(0)|Pod|Failed|w||first", "w.a(1)|Pod|Failed|w||second",
			"w.b|Retry|Succeeded|w", "w.b(0)|Pod|Failed|w||flaky", "w.b(1)|Pod|Succeeded|w",
		), "[a(1): second after 2, No more retries left]"},
		"a loop, with items that failFast cut short": {workflow("",
			"w|DAG|Failed", "w.a|TaskGroup|Failed|w", "w.a(0:x)|Pod|Failed|w||"+exit1, "w.a(1:y)|Pod|Failed|w||"+exit1,
			"w.a(2:z)|Steps|Failed|w||template has failed or errored children and failFast enabled",
		), "[a(0:x)+1: " + exit1 + "]"},
		"a DAG's own error": {workflow("no such output", "w|DAG|Error|||no such output", "w.a|Pod|Failed|w|w.b|first", "w.b|Pod|Succeeded|w"),
			"[w: no such output]"},
		"an entrypoint that could not start":  {workflow("error in entry template execution: no key", "w|Pod|Error|||no key"), "[w: no key]"},
		"a DAG that repeats its task's error": {workflow("", "w|DAG|Error|||no template", "w.a|Skipped|Error|w||no template"), "[a: no template]"},
		"a task for which another was omitted": {workflow("",
			"w|DAG|Failed", "w.a|Pod|Failed|w|w.b w.c|first", "w.b|Pod|Failed|w||second", "w.c|Skipped|Omitted|w",
		), "[a: first b: second]"},
		"a container set":        {workflow("b failed", "w|Pod|Failed||w.b|b failed", "w.b|Container|Failed|w||Error"), "[w: b failed]"},
		"an exit handler, alone": {workflow("late", "w|Pod|Succeeded", "w.onExit|Pod|Failed|||late"), "[onExit: late]"},
		"a terminate": {workflow("Stopped with strategy 'Terminate'", "w|DAG|Failed", "w.a|Pod|Failed|w||"+terminated),
			"[: Stopped with strategy 'Terminate' a: " + terminated + "]"},
		"a terminate after a failure": {workflow("Stopped with strategy 'Terminate'",
			"w|DAG|Failed", "w.a|Pod|Failed|w||"+terminated, "w.b|Pod|Failed|w||first",
		), "[b: first : Stopped with strategy 'Terminate']"},
	} {
		var got []string
		all, _ := failures(c.run)
		for _, f := range all {
			text := strings.TrimSuffix(fmt.Sprintf("%s+%d", f.Node, f.Alike), "+0") + ": " + f.Message
			if f.Attempts > 0 {
				text += fmt.Sprintf(" after %d, %s", f.Attempts, f.GaveUp)
			}
			got = append(got, text)
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %q, want %s", name, got, c.want)
		}
	}
}

func TestExitCodesAreExplained(t *testing.T) {
	for message, want := range map[string]string{
		"OOMKilled (exit code 137)":                   "137 SIGKILL it ran out of memory, and the kernel killed it",
		"main: Error (exit code 143)":                 "143 SIGTERM ",
		"main: Error (exit code 255)":                 "255  ",
		"main: Error (exit code 127)":                 "127  a shell exits so if a command is not found",
		"main: Error (exit code 1): The Eviction API": "1  ",
		"The node was low on resource: memory.":       "0  its pod was evicted",
	} {
		all, _ := failures(workflow(message, "w|Pod|Failed|||"+message))
		f := all[0]
		if f.ExitCode == nil {
			f.ExitCode = new(int32)
		}
		if got := fmt.Sprint(*f.ExitCode, " ", f.Signal, " ", f.Meaning); got != want {
			t.Errorf("%s: got %q, want %q", message, got, want)
		}
	}
}

func TestAWaitThatEndedIsNotBlamedForAnExit(t *testing.T) {
	for message, shown := range map[string]bool{"main: Error (exit code 1)": false, "Step exceeded its deadline": true} {
		found := workflow(message, "w|Pod|Failed|||"+message).Found
		found.Events = []corev1.Event{{Type: "Warning", Reason: "FailedMount", Message: "no key", InvolvedObject: corev1.ObjectReference{Name: "w"}}}
		if got := newRun(found).warning(found.Workflow.Status.Nodes["w"], time.Time{}, message); (got != nil) != shown {
			t.Errorf("%s: got %+v", message, got)
		}
	}
}

func TestStuck(t *testing.T) {
	since := time.Unix(1e9, 0)
	old, recent := since.Add(-time.Hour), since.Add(time.Second)
	queue := func(holderSince time.Time) []locklist.Place {
		return []locklist.Place{{Chain: []locklist.Link{{Since: holderSince}}}}
	}
	for want, waits := range map[bool][]Wait{
		true: {
			{Kind: "pod", Stage: "starting", StageSince: old}, {Kind: "pod", pending: true, Since: old}, {Kind: "api", Since: old},
			{Kind: "pod", Stage: "running", StageSince: old, Cause: `CreateContainerConfigError: secret "key" not found`},
			{Kind: "owner", Since: old}, {Kind: "lock", Since: old, Locks: queue(old)},
			{Kind: "lock", Since: recent, Locks: []locklist.Place{{Deadlock: &locklist.Deadlock{}}}},
		},
		false: {
			{Kind: "pod", Stage: "running", StageSince: old}, {Kind: "pod", Stage: "starting", Since: old, StageSince: recent},
			{Kind: "pod", Since: old}, {Kind: "person", Since: old}, {Kind: "timer", Since: old}, {Kind: "slot"}, {Kind: "owner"},
			{Kind: "lock", Since: old, Locks: queue(recent)},
		},
	} {
		for _, wait := range waits {
			if got := (Explanation{Waits: []Wait{wait}, lastChange: recent}).Stuck(since); got != want {
				t.Errorf("%+v: got %v", wait, got)
			}
		}
	}
}

func TestAPodsOwnNameDoesNotSetItsEntryApart(t *testing.T) {
	r := workflow("", "w|DAG|Failed", "w.a|TaskGroup|Failed|w", "w.a(10:y)|Pod|Error|w", "w.a(2:x)|Pod|Error|w")
	var waits []engine.Wait
	for id, n := range r.Workflow.Status.Nodes {
		if n.Type == api.TypePod {
			n.Message = fmt.Sprintf("pods %q is forbidden: exceeded quota: q", r.Workflow.PodName(n))
			waits = append(waits, engine.Wait{NodeID: id, Kind: engine.WaitPod, Cause: n.Message})
		}
	}
	if all, _ := failures(r); len(all) != 1 || all[0].Node != "a(2:x)" || all[0].Alike != 1 {
		t.Errorf("the failures are %+v", all)
	}
	r.Workflow.Status.Phase = api.Running
	if w := explanation(r, waits).Waits; w[0].Likeness() != w[1].Likeness() {
		t.Errorf("%q and %q differ", w[0].Likeness(), w[1].Likeness())
	}
}
