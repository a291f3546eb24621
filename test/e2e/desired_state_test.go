package e2e

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/shard"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// afterwards gives an order when the test has ended, however it ends.
func afterwards(t *testing.T, args ...string) {
	t.Cleanup(func() {
		args = append(args, "--kubeconfig", cluster.Kubeconfig())
		if out, err := exec.CommandContext(context.Background(), rig.InRepository("bin/oarlock"), args...).CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
	})
}

func TestReshardingWithStepsInFlight(t *testing.T) {
	cluster.Fleet(t)
	afterwards(t, "reshard", "16")
	ns := cluster.Namespace(t)
	// The first step's pod is kept until the end, so its shard always has a pod action left to apply.
	const settings = lightPods + ", podGC: {strategy: OnWorkflowCompletion, deleteDelayDuration: 0s}"
	var names []string
	for i := range 6 {
		names = append(names, ns.Submit(fmt.Sprint("free-", i), settings, steps("first", "second", "third"),
			rig.Shell("first", ""), rig.Shell("second", rig.Block), rig.Shell("third", rig.Block)))
	}
	locked := []string{"locked-0", "locked-1"}
	for _, name := range locked {
		ns.Submit(name, settings+", synchronization: {mutexes: [{name: one}]}", rig.Shell("main", rig.Visit(rig.Block)))
		awaitAlive(ns, locked[0], "main")
	}
	for _, name := range names {
		awaitAlive(ns, name, "second")
	}

	for _, change := range []struct {
		shards int
		step   string
	}{{32, "second"}, {2, "third"}} {
		expectText(t, "the output", cluster.Oarlock(t, "reshard", strconv.Itoa(change.shards)), fmt.Sprint(change.shards, " shards"))
		for _, name := range names {
			ns.Await(name, "its new shard", func(wf invariants.Workflow) bool {
				return wf.Labels[api.LabelShard] == strconv.Itoa(shard.Of(string(wf.UID), change.shards))
			})
			ns.Signal(name, change.step, "go")
			if change.step == "second" {
				awaitAlive(ns, name, "third")
			}
		}
	}
	for _, name := range names {
		ns.Expect(name, api.Succeeded)
		ns.ExpectRuns(name, rig.Runs{"first": 1, "second": 1, "third": 1})
		awaitNoPods(ns, name)
	}
	ns.ExpectRuns(locked[1], rig.Runs{"main": 0})
	for _, name := range locked {
		ns.Signal(name, "main", "go")
		ns.Expect(name, api.Succeeded)
	}
}

func TestADrainedReplicaRunsOnAndOwnsNothing(t *testing.T) {
	fleet := cluster.Fleet(t)
	drained := fleet.Leader(t)
	afterwards(t, "drain", "--undo", drained.Name())
	cluster.Oarlock(t, "drain", drained.Name())
	if owners := cluster.Oarlock(t, "shards"); strings.Contains(owners, drained.Name()+" ") || len(drained.Status().Working) > 0 || len(fleet.Running()) != 3 {
		t.Errorf("%s works %v, and the owners are\n%s", drained.Name(), drained.Status().Working, owners)
	}
}

func TestAReleaseLetsPodsFinishAndCanBeUndone(t *testing.T) {
	cluster.Fleet(t)
	afterwards(t, "release", "--undo")
	ns := cluster.Namespace(t)
	reporting := ns.Submit("reporting", "", steps("first", "second, "+passes("{{@.first.outputs.parameters.out}}")),
		rig.Shell("first", rig.Block+"; echo 42 >/tmp/out", givesOut), rig.Shell("second", "[ {{inputs.parameters.in}} = 42 ]", takesIn))
	plain := ns.Submit("plain", lightPods, steps("first", "second"), rig.Shell("first", rig.Block), rig.Shell("second", ""))
	awaitAlive(ns, reporting, "first")
	awaitAlive(ns, plain, "first")

	before := cluster.Owners(t)
	release := cluster.Command(t, rig.InRepository("bin/oarlock"), "release", "--grace-period", "0s", "--timeout", "2m")
	progress, err := release.StderrPipe()
	rig.Check(t, err)
	rig.Check(t, release.Start())
	// It waits for the pod whose outputs Argo could not read, and is then interrupted.
	for lines := bufio.NewScanner(progress); !strings.HasPrefix(lines.Text(), "Pods still running: 1, such as "+ns.Name+"/reporting-"); {
		if !lines.Scan() {
			t.Fatalf("the release did not wait: %v", release.Wait())
		}
	}
	rig.Check(t, release.Process.Kill())
	_ = release.Wait() // It was killed.
	cluster.AwaitNewTerms(t, before)
	ns.Signal(reporting, "first", "go")
	expectText(t, "the output", cluster.Oarlock(t, "release", "--patience", "0s"), "Handed back 2 workflows and 1 pod.")
	ns.ExpectHandedBack()
	ns.CatchUp(reporting)
	if got := output(ns.Workflow(reporting).Node("first")); got != "42" || !ns.Alive(plain, "first") {
		t.Errorf("the output is %q, and the plain pod's being alive is %t", got, ns.Alive(plain, "first"))
	}
	ns.ExpectRuns(reporting, rig.Runs{"second": 0})

	cluster.Oarlock(t, "release", "--undo")
	ns.Signal(plain, "first", "go")
	for _, name := range []string{reporting, plain} {
		ns.Expect(name, api.Succeeded)
		ns.ExpectRuns(name, rig.Runs{"first": 1, "second": 1})
	}
}
