package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

const (
	takesMutex     = "synchronization: {mutexes: [{name: m}]}"
	takesSemaphore = "synchronization: {semaphores: [{configMapKeyRef: {name: limits, key: s}}]}"

	// permitReturn bounds the time from the exit of a holder's containers until its permit is in use again.
	permitReturn = 5 * time.Second
	etcdPrefix   = "/oarlock/oarlock/"
)

func setLimit(t *testing.T, ns *rig.Namespace, limit int) {
	t.Helper()
	_, err := cluster.Kube.CoreV1().ConfigMaps(ns.Name).Apply(t.Context(),
		corev1.ConfigMap("limits", ns.Name).WithData(map[string]string{"s": fmt.Sprint(limit)}), metav1.ApplyOptions{FieldManager: "test"})
	rig.Check(t, err)
}

func awaitQueued(ns *rig.Namespace, names ...string) {
	for _, name := range names {
		ns.Await(name, "its place in a queue", func(wf invariants.Workflow) bool {
			return strings.Contains(wf.Status.Message, "Lock status") || strings.Contains(wf.Status.Message, "postponed")
		})
	}
}

// expectVisits waits for the workflows to succeed, and checks how many steps were ever in at once.
func expectVisits(t *testing.T, ns *rig.Namespace, most int, names ...string) []rig.Stay {
	t.Helper()
	for _, name := range names {
		ns.Expect(name, api.Succeeded)
	}
	stays := ns.Stays()
	for _, stay := range stays {
		if stay.Concurrent > most {
			t.Errorf("%s came in as number %d, with a limit of %d", stay.Workflow, stay.Concurrent, most)
		}
	}
	return stays
}

func expectOrder(t *testing.T, stays []rig.Stay, want ...string) {
	t.Helper()
	var got []string
	for _, stay := range stays {
		got = append(got, stay.Workflow)
	}
	if !slices.Equal(got, want) {
		t.Errorf("they ran as %q, want %q", got, want)
	}
}

// expectFigure logs a measured time, and holds it to its bound only on an idle machine.
func expectFigure(t *testing.T, what string, got, bound time.Duration) {
	t.Helper()
	t.Logf("%s: %s", what, got.Round(time.Millisecond))
	if allowance() == 0 && got > bound {
		t.Errorf("%s is over the bound of %s", what, bound)
	}
}

func TestMutexServesPriorityThenAge(t *testing.T) {
	ns := sideBySide(t)
	visit := rig.Shell("main", rig.Visit(""))
	holder := ns.Submit("holder", takesMutex, rig.Shell("main", rig.Visit(rig.Block)))
	awaitAlive(ns, holder, "main")
	// One takes the same lock from a template.
	names := []string{
		ns.Submit("a", takesMutex, visit), ns.Submit("b", "priority: -1, "+takesMutex, visit),
		ns.Submit("c", "", rig.Shell("main", rig.Visit(""), takesMutex)), ns.Submit("d", "priority: 7, "+takesMutex, visit),
	}
	awaitQueued(ns, names...)
	waiter := ns.Workflow("a").Status
	expectText(t, "the message", waiter.Message, "Waiting for "+ns.Name+"/Mutex/m lock. Lock status: 0/1")
	if want := []api.MutexHolding{{Mutex: ns.Name + "/Mutex/m", Holder: ns.Name + "/holder"}}; waiter.Phase != api.Pending ||
		!slices.Equal(ns.Workflow(holder).Status.Synchronization.Mutex.Holding, want) || len(waiter.Synchronization.Mutex.Waiting) != 1 {
		t.Errorf("the waiter has %+v", waiter)
	}
	ns.Signal(holder, "main", "go")
	expectOrder(t, expectVisits(t, ns, 1, names...), "holder", "d", "a", "c", "b")
}

func TestSemaphoreFollowsItsLimit(t *testing.T) {
	ns := sideBySide(t)
	missing := ns.Expect(ns.Submit("missing", takesSemaphore, rig.Shell("main", "")), api.Failed)
	expectText(t, "the message", missing.Status.Message, `Failed to acquire the synchronization lock. configmaps "limits" not found`)

	setLimit(t, ns, 0)
	var names []string
	for i := range 4 {
		names = append(names, ns.Submit(fmt.Sprint("w", i), takesSemaphore, rig.Shell("main", rig.Visit(rig.Block))))
	}
	awaitQueued(ns, names...)
	setLimit(t, ns, 2)
	awaitAlive(ns, "w0", "main")
	awaitAlive(ns, "w1", "main")
	setLimit(t, ns, 1)
	for _, name := range names {
		ns.Signal(name, "main", "go")
		ns.Expect(name, api.Succeeded)
	}
	if stays := expectVisits(t, ns, 2); stays[2].Concurrent != 1 || stays[3].Concurrent != 1 {
		t.Errorf("the lowered limit was passed: %+v", stays)
	}
}

func TestLocksAcrossNamespacesInAnyOrder(t *testing.T) {
	ns, other := sideBySide(t), cluster.Namespace(t)
	both := func(first, second string) string {
		return fmt.Sprintf("synchronization: {mutexes: [{name: %s, namespace: %s}, {name: %s, namespace: %[2]s}]}", first, other.Name, second)
	}
	// Its step wants a lock that the older waiters are first in line for, while they wait for its own.
	holder := other.Submit("holder", "priority: -1, synchronization: {mutexes: [{name: a}]}", steps("first", "second"),
		rig.Shell("first", rig.Block), rig.Shell("second", "", "synchronization: {mutexes: [{name: b}]}"))
	awaitAlive(other, holder, "first")
	var names []string
	for i, locks := range []string{both("a", "b"), both("b", "a"), both("b", "a")} {
		names = append(names, ns.Submit(fmt.Sprint("w", i), locks, rig.Shell("main", rig.Visit(""))))
	}
	awaitQueued(ns, names...)
	other.Signal(holder, "first", "go")
	other.Expect(holder, api.Succeeded)
	expectOrder(t, expectVisits(t, ns, 1, names...), names...)
}

func TestPermitReturnsOnceTheContainersHaveExited(t *testing.T) {
	// It takes its time over dying, during which the permit is still its own.
	lingers := rig.Visit(`trap 'sleep 1; exit' TERM; ` + rig.Block + "; exit 1")
	act := func(action client.Action) func(*rig.Namespace) {
		return func(ns *rig.Namespace) { ns.Do("holder", action) }
	}
	for how, end := range map[string]func(*rig.Namespace){
		"failed":     func(ns *rig.Namespace) { ns.Signal("holder", "main", "go") },
		"terminated": act(client.Action{Verb: client.Terminate}),
		"deleted":    act(client.Action{Verb: client.Delete}),
	} {
		for level, settings := range map[string][2]string{"workflow": {takesMutex, ""}, "template": {"", takesMutex}} {
			t.Run(how+" "+level, func(t *testing.T) {
				ns := sideBySide(t)
				awaitAlive(ns, ns.Submit("holder", settings[0], rig.Shell("main", lingers, settings[1])), "main")
				awaitQueued(ns, ns.Submit("next", takesMutex, rig.Shell("main", rig.Visit(""))))
				end(ns)
				stays := expectVisits(t, ns, 1, "next")
				expectFigure(t, "from the holder's exit until the next step runs", stays[1].In.Sub(stays[0].Out), permitReturn)
			})
		}
	}
}

func TestRetriesAndCopiesQueueAgain(t *testing.T) {
	t.Parallel()
	for _, action := range []client.Action{{Verb: client.Retry}, {Verb: client.KFPRecreate}, {Verb: client.Resubmit, Memoized: true}} {
		t.Run(string(action.Verb), func(t *testing.T) {
			ns := sideBySide(t)
			ns.Expect(ns.Submit("w", takesMutex, steps("work"), rig.Shell("work", rig.Visit("[ -e /marks/holder.main ]"))), api.Failed)
			awaitAlive(ns, ns.Submit("holder", takesMutex, rig.Shell("main", rig.Visit(rig.Block))), "main")
			again := ns.Do("w", action)
			awaitQueued(ns, again)
			ns.Signal("holder", "main", "go")
			expectOrder(t, expectVisits(t, ns, 1, again), "w", "holder", again)
		})
	}
}
