package e2e

import (
	"fmt"
	"maps"
	"strconv"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/shard"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestResubmitOfATerminatedWorkflow(t *testing.T) {
	ns := sideBySide(t)
	name := ns.Submit("original", "", steps("before", "work"), rig.Shell("before", ""), rig.Shell("work", rig.Block))
	awaitAlive(ns, name, "work")
	ns.Do(name, client.Action{Verb: client.Terminate})
	ns.Expect(name, api.Failed)
	again := ns.Do(name, client.Action{Verb: client.Resubmit})
	ns.Signal(again, "work", "go")
	ns.Expect(again, api.Succeeded)
	for _, name := range []string{name, again} {
		ns.ExpectRuns(name, rig.Runs{"before": 1, "work": 1})
	}
}

func TestMemoizedResubmitReusesOutputs(t *testing.T) {
	t.Parallel()
	for shape, chain := range chains {
		t.Run(shape, func(t *testing.T) {
			ns := sideBySide(t)
			name := ns.Submit("original", "", chain("before", "work, "+passes("{{@.before.outputs.parameters.out}}"), "after"),
				rig.Shell("before", "echo made by {{workflow.name}}. >/tmp/out", givesOut),
				rig.Shell("work", "[ {{workflow.name}} != original ]", takesIn), rig.Shell("after", ""))
			ns.Expect(name, api.Failed)
			again := ns.Do(name, client.Action{Verb: client.Resubmit, Memoized: true})
			expectText(t, "the input", input(ns.Expect(again, api.Succeeded).Node("work")), "made by original.")
			ns.ExpectRuns(again, rig.Runs{"before": 0, "work": 1, "after": 1})
		})
	}
}

func TestCopiesWithAnothersMarks(t *testing.T) {
	ns := sideBySide(t)
	object := ns.Object("original", "", rig.Shell("main", ""))
	original := ns.Expect(ns.Create(object), api.Succeeded)
	var names []string
	for i, label := range []string{original.Labels[api.LabelShard], "0", "7", "15", "16", "007", "junk", ""} {
		object.SetName(fmt.Sprint("copy-", i))
		object.SetLabels(map[string]string{api.LabelShard: label})
		object.SetAnnotations(maps.Clone(original.Annotations))
		names = append(names, ns.Create(object))
	}
	for _, name := range names {
		wf := ns.Expect(name, api.Succeeded)
		ns.ExpectRuns(name, rig.Runs{"main": 1})
		if got, want := wf.Labels[api.LabelShard], strconv.Itoa(shard.Of(string(wf.UID), install.DefaultShards)); got != want {
			t.Errorf("%s is labelled for shard %q, want %s", name, got, want)
		}
	}
}

func TestDeleteLeavesNothing(t *testing.T) {
	ns := sideBySide(t)
	for _, force := range []bool{false, true} {
		name := ns.Submit(fmt.Sprint("force-", force), "",
			"{name: main, steps: [[{name: done, template: done}], [{name: work, template: work}, {name: stuck, template: stuck}]]}",
			rig.Shell("done", ""), rig.Shell("work", rig.Sleep), rig.Shell("stuck", "", "nodeSelector: {hardware: absent}"))
		awaitAlive(ns, name, "work")
		ns.Do(name, client.Action{Verb: client.Delete, Force: force})
		awaitDeletion(ns, name)
		awaitDead(ns, name, "work")
		awaitNoPods(ns, name)
	}
}
