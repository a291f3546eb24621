package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

const pause = "{name: pause, suspend: {}}"

func takes(mutexes ...string) string {
	return "synchronization: {mutexes: [{name: " + strings.Join(mutexes, "}, {name: ") + "}]}"
}

// needing returns the template "step", which ends as soon as it has its locks.
func needing(synchronization string) string {
	return "{name: step, suspend: {duration: '0'}, " + synchronization + "}"
}

// awaitDeadlocked waits until the replicas' gauges add up to want.
func awaitDeadlocked(t *testing.T, fleet *rig.Fleet, ns *rig.Namespace, want int) {
	t.Helper()
	rig.Await(t, fmt.Sprint(want, " deadlocked workflows"), func() bool {
		sum := 0
		for _, replica := range fleet.Running() {
			page, err := replica.Get(t.Context(), "/metrics")
			rig.Check(t, err)
			for line := range strings.Lines(string(page)) {
				if strings.HasPrefix(line, "oarlock_workflows_deadlocked{") && strings.Contains(line, strconv.Quote(ns.Name)) {
					n, err := strconv.Atoi(strings.Fields(line)[1])
					rig.Check(t, err)
					sum += n
				}
			}
		}
		return sum == want
	})
}

// whyIn returns what `oarlock why` says of a workflow, without the namespace in its names.
func whyIn(t *testing.T, ns *rig.Namespace, name string, args ...string) string {
	t.Helper()
	return strings.ReplaceAll(cluster.Oarlock(t, append([]string{"why", name, "-n", ns.Name}, args...)...), ns.Name+"/", "")
}

func expectNoDeadlock(t *testing.T, ns *rig.Namespace) {
	t.Helper()
	text := cluster.Oarlock(t, "why", "-n", ns.Name) + cluster.Oarlock(t, "locks", "-n", ns.Name)
	if strings.Contains(strings.ReplaceAll(text, ns.Name, ""), "deadlock") {
		t.Errorf("a deadlock is named in:\n%s", text)
	}
}

func TestAChainOfHoldersBecomesADeadlock(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	awaitPhase(ns, ns.Submit("b", takes("y1"), steps("pause", "step"), pause, needing(takes("x"))), "pause", api.Running)
	// This one holds its lock in a template, and asks for a free lock too.
	awaitQueued(ns, ns.Submit("a", "", steps("outer"), "{name: outer, steps: [[{name: step, template: step}]], "+takes("x")+"}", needing(takes("w", "y1"))))
	awaitQueued(ns, ns.Submit("c", takes("x"), instant), ns.Submit("d", "priority: -1, "+takes("w"), instant))
	text := whyIn(t, ns, "c")
	t.Log(text)
	expectText(t, "why", text, "a (outer) holds Mutex/x and waits for Mutex/y1\n          b holds Mutex/y1 and is suspended at step pause, since ")
	expectNoDeadlock(t, ns)
	awaitDeadlocked(t, fleet, ns, 0)

	ns.Do("b", client.Action{Verb: client.Resume})
	awaitQueued(ns, "b")
	awaitDeadlocked(t, fleet, ns, 2)
	list := strings.ReplaceAll(cluster.Oarlock(t, "locks", "-n", ns.Name), ns.Name+"/", "")
	t.Log(whyIn(t, ns, "a"), list)
	for name, standing := range map[string]string{"a": "it is in", "b": "it is in", "c": "it is queued behind", "d": "it is queued behind"} {
		for _, part := range []string{"a (outer) holds Mutex/x and waits for Mutex/y1", "b holds Mutex/y1 and waits for Mutex/x", "argo terminate -n " + ns.Name} {
			expectText(t, "the list", list, part)
			expectText(t, "why "+name, whyIn(t, ns, name), part)
		}
		expectText(t, "why "+name, whyIn(t, ns, name), standing+" a deadlock of 2 workflows")
	}
	var explained []controller.Explanation
	rig.Check(t, json.Unmarshal([]byte(whyIn(t, ns, "c", "-o", "json")), &explained))
	if p := explained[0].Waits[0].Locks[0]; !p.BehindDeadlock || !slices.Equal(slices.Sorted(slices.Values(p.Deadlock.Workflows)), []string{"a", "b"}) ||
		!slices.Equal(p.Deadlock.Locks, []string{"Mutex/x", "Mutex/y1"}) {
		t.Errorf("its place is %+v, behind %+v", p, p.Deadlock)
	}

	// The count follows the shards to their new owners.
	fleet.Leader(t).Kill()
	rig.Await(t, "the shards to move", fleet.Balanced)
	awaitDeadlocked(t, fleet, ns, 2)

	ns.Do("b", client.Action{Verb: client.Terminate})
	for _, name := range []string{"a", "c", "d"} {
		ns.Expect(name, api.Succeeded)
	}
	awaitDeadlocked(t, fleet, ns, 0)
}

func TestASemaphoreDeadlocksOnlyOnceAllItsHoldersWait(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	setLimit(t, ns, 2)
	awaitPhase(ns, ns.Submit("a", takesSemaphore, steps("pause", "step"), pause, needing(takesSemaphore)), "pause", api.Running)
	awaitQueued(ns, ns.Submit("b", takesSemaphore, steps("step"), needing(takesSemaphore)))
	expectText(t, "why", whyIn(t, ns, "b"), "a holds ConfigMap/limits/s and is suspended at step pause")
	expectNoDeadlock(t, ns)
	awaitDeadlocked(t, fleet, ns, 0)

	ns.Do("a", client.Action{Verb: client.Resume})
	awaitQueued(ns, "a")
	awaitDeadlocked(t, fleet, ns, 2)
	// One who may not read the limit is told by the waiters' messages.
	expectText(t, "why", whyIn(t, ns, "b", "--kubeconfig="+readerOf(t, ns)), "in a deadlock of 2 workflows")
	expectText(t, "why", whyIn(t, ns, "b"), "or raise the limit of ConfigMap/limits/s")
	setLimit(t, ns, 3)
	expectVisits(t, ns, 0, "a", "b")
	awaitDeadlocked(t, fleet, ns, 0)
}

func TestAWorkflowDeadlocksWithItself(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	both := "{name: main, steps: [[{name: first, template: hold}, {name: second, template: hold}]]}"
	awaitPhase(ns, ns.Submit("siblings", "", both, "{name: hold, suspend: {}, "+takes("s")+"}"), "first", api.Running)
	expectText(t, "why", whyIn(t, ns, "siblings"), "siblings (first) holds Mutex/s and is suspended at step first")
	expectNoDeadlock(t, ns)

	inner := "{name: outer, retryStrategy: {limit: 1}, dag: {tasks: [{name: step, template: step, withItems: [1, 2]}]}, " + takes("t") + "}"
	names := []string{
		ns.Submit("own", takes("o"), steps("step"), needing(takes("o"))),
		ns.Submit("nested", "", steps("outer"), inner, needing(takes("t"))),
		ns.Submit("exit", "onExit: step, "+takes("e"), instant, needing(takes("e"))),
		ns.Submit("daemon", "", steps("server", "step"), rig.Shell("server", rig.Sleep, "daemon: true", takes("d")), needing(takes("d"))),
	}
	awaitQueued(ns, names...)
	awaitDeadlocked(t, fleet, ns, len(names))
	for _, name := range names {
		expectText(t, "why "+name, whyIn(t, ns, name), "it is in a deadlock of one workflow with itself")
		ns.Do(name, client.Action{Verb: client.Terminate})
	}
	awaitDeadlocked(t, fleet, ns, 0)
}

func TestAHookThatWaitsForItsStepsLockIsNoDeadlock(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	ns.Submit("hooked", "", steps("outer, hooks: {running: {expression: 'true', template: step}}"),
		"{name: outer, steps: [[{name: pause, template: pause}]], "+takes("x")+"}", pause, needing(takes("x")))
	rig.Await(t, "the hook to queue", func() bool { return strings.Contains(whyIn(t, ns, "hooked"), "is suspended at step pause") })
	expectNoDeadlock(t, ns)
	awaitDeadlocked(t, fleet, ns, 0)
	ns.Do("hooked", client.Action{Verb: client.Resume})
	ns.Expect("hooked", api.Succeeded)
}

func TestADeadlockThatUsesUpParallelismIsNamedToThoseBehindIt(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	setConfig(t, map[string]string{"namespaceParallelism": "1"})
	t.Cleanup(func() { setConfig(t, nil) })
	awaitQueued(ns, ns.Submit("own", takes("x"), steps("step"), needing(takes("x"))))
	rig.Await(t, "the limit", func() bool {
		return strings.Contains(cluster.Oarlock(t, "locks", "-n", ns.Name), "namespaceParallelism")
	})
	awaitQueued(ns, ns.Submit("next", "", instant))
	expectText(t, "why", whyIn(t, ns, "next"), "own holds namespaceParallelism and waits for Mutex/x\n          it is queued behind a deadlock")
	awaitDeadlocked(t, fleet, ns, 1)
	ns.Do("own", client.Action{Verb: client.Terminate})
	ns.Expect("next", api.Succeeded)
}
