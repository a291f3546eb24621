package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// stopBound is the time from a stop until the step is dead and the workflow Failed.
const stopBound = 5 * time.Second

// way is a way to stop a workflow.
type way struct {
	name         string
	verb         client.Verb
	exitHandlers bool // whether they run
}

var ways = []way{{"stop", client.Stop, true}, {"terminate", client.Terminate, false}, {"deadline", client.KFPTerminate, true}}

// stubborn is a step that ignores SIGTERM.
func stubborn(name string, grace time.Duration) string {
	return rig.Shell(name, "trap '' TERM; "+rig.Sleep, fmt.Sprintf(`podSpecPatch: '{"terminationGracePeriodSeconds": %d}'`, grace/time.Second))
}

// stopAll stops three workflows that run the step "work", each in its own way, and measures each.
func stopAll(t *testing.T, ns *rig.Namespace, names []string, bound time.Duration) {
	t.Helper()
	asked, died := make([]time.Time, len(ways)), make([]time.Time, len(ways))
	for i, way := range ways {
		asked[i] = time.Now()
		ns.Do(names[i], client.Action{Verb: way.verb})
	}
	rig.Await(t, "the steps to die", func() bool {
		for i := range ways {
			if died[i].IsZero() && !ns.Alive(names[i], "work") {
				died[i] = time.Now()
			}
		}
		return !slices.ContainsFunc(died, time.Time.IsZero)
	})
	for i, way := range ways {
		dead, failed := died[i].Sub(asked[i]), ns.Expect(names[i], api.Failed).Finished.Sub(asked[i])
		t.Logf("%s: dead after %s, Failed after %s", way.name, dead.Round(time.Millisecond), failed.Round(time.Millisecond))
		if max(dead, failed) > bound {
			t.Errorf("%s took more than %s", way.name, bound)
		}
		ns.ExpectRuns(names[i], rig.Runs{"work": 1, "next": 0})
	}
}

// startWork starts workflows that would go on to another step if "work" merely failed.
func startWork(ns *rig.Namespace, count int, work string) (names []string) {
	for i := range count {
		names = append(names, ns.Submit(fmt.Sprint("run-", i), "", steps("work, "+carryOn, "next"), work, rig.Shell("next", "")))
	}
	for _, name := range names {
		awaitAlive(ns, name, "work")
	}
	return names
}

func TestStopIsPromptAndKeepsLogs(t *testing.T) {
	ns := cluster.Namespace(t)
	names := startWork(ns, len(ways), rig.Shell("work", "echo last words; "+rig.Sleep))
	stopAll(t, ns, names, stopBound)
	for _, name := range names {
		p := ns.AwaitPod(name, "the pod's end", func(p invariants.Pod) bool { return p.Status.Phase == corev1.PodFailed })
		logs, err := ns.PodAPI.GetLogs(p.Name, &corev1.PodLogOptions{Container: "main"}).DoRaw(t.Context())
		rig.Check(t, err)
		expectText(t, "the log of "+p.Name, string(logs), "last words")
	}
}

func TestStopOfAStepThatIgnoresSIGTERM(t *testing.T) {
	const grace = 3 * time.Second
	ns := cluster.Namespace(t)
	stopAll(t, ns, startWork(ns, len(ways), stubborn("work", grace)), grace+stopBound)
}

func TestStopDuringAHandOver(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	// Of this many, some replica owns one for each way.
	names := startWork(ns, len(fleet.Running())*(len(ways)-1)+1, rig.Shell("work", rig.Sleep))
	for _, name := range names {
		ns.CatchUp(name)
	}
	for _, owner := range fleet.Running() {
		owned := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return writer(ns.Workflow(name)) != owner.Name() })
		if len(owned) >= len(ways) {
			rig.Check(t, owner.Signal(syscall.SIGTERM))
			stopAll(t, ns, owned, stopBound)
			rig.Check(t, owner.Wait())
			return
		}
	}
	t.Fatal("the workflows do not say which replicas wrote them")
}
