package e2e

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/shard"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

const (
	defaultLoad = 200
	// loadSpan spreads the submissions so that two cores are not saturated, and waits are the controller's own.
	loadSpan = 16 * time.Second
	// restPerSubmission spreads them further on a slower machine, by the time that the API server takes
	// over one. Submissions bypass the replicas and their proxies, so no fault or slow controller eases the load.
	restPerSubmission = 6
	// noPause is the longest wait of a workflow that no fault touches.
	noPause = time.Second

	collectAtOnce = "podGC: {strategy: OnPodCompletion, deleteDelayDuration: 0s}"
	// lightPods spares the node a network namespace and a token for each pod, which are most of its work.
	lightPods = `hostNetwork: true, podSpecPatch: '{"automountServiceAccountToken": false}'`
)

// allowance is added to every bound on a wait, since a busy machine stalls everything now and then.
// It is well short of a lease, so a wait for one still shows. `make faults` takes it away.
func allowance() time.Duration {
	if os.Getenv("OARLOCK_TEST_EXACT_BOUNDS") != "" {
		return 0
	}
	return 2 * time.Second
}

// load is a stream of two-step workflows.
type load struct {
	*rig.Namespace
	t         *testing.T
	names     []string
	submitted chan error
}

// startLoad submits workflows evenly over a span, in the background. Each runs the steps "one" and "two".
func startLoad(t *testing.T, ns *rig.Namespace, span time.Duration, secondScript string) *load {
	size, err := strconv.Atoi(cmp.Or(os.Getenv("OARLOCK_TEST_WORKFLOWS"), strconv.Itoa(defaultLoad)))
	rig.Check(t, err)
	silenceEvents(t)
	l := &load{Namespace: ns, t: t, submitted: make(chan error, 1)}
	for i := range size {
		l.names = append(l.names, fmt.Sprintf("load-%04d", i))
	}
	object := ns.Object("load", collectAtOnce+", "+lightPods, steps("one", "two"), rig.Shell("one", ""), rig.Shell("two", secondScript))
	go func() {
		defer close(l.submitted)
		for _, name := range l.names {
			sent := time.Now()
			object.SetName(name)
			if _, err := ns.WorkflowAPI.Create(t.Context(), object, metav1.CreateOptions{}); err != nil {
				l.submitted <- err
				return
			}
			time.Sleep(time.Until(sent.Add(max(span/time.Duration(size), restPerSubmission*time.Since(sent)))))
		}
	}()
	return l
}

// warmUp waits until the load is flowing.
func (l *load) warmUp() { l.AwaitEnd(l.names[len(l.names)/10]) }

// finish checks that every workflow succeeded, every step ran once and every pod was collected. It returns all waits.
func (l *load) finish() (waits []invariants.Wait) {
	l.t.Helper()
	rig.Check(l.t, <-l.submitted)
	for _, name := range l.names {
		l.Expect(name, api.Succeeded)
	}
	for _, name := range l.names {
		waits = append(waits, l.Waits(name)...)
		awaitNoPods(l.Namespace, name)
		l.ExpectRuns(name, rig.Runs{"one": 1, "two": 1})
	}
	return waits
}

func (l *load) shardOf(name string) int {
	return shard.Of(string(l.Workflow(name).UID), install.DefaultShards)
}

// handedOver counts the workflows that one owner began and another went on with.
func (l *load) handedOver() (count int) {
	for _, name := range l.names {
		if len(l.Workflow(name).Terms) > 1 {
			count++
		}
	}
	return count
}

// expectWithin logs the spread of some waits, and fails the test if any is over the bound.
func expectWithin(t *testing.T, what string, waits []invariants.Wait, bound time.Duration) {
	t.Helper()
	if len(waits) == 0 {
		t.Fatalf("%s: nothing was measured", what)
	}
	slices.SortFunc(waits, func(a, b invariants.Wait) int { return cmp.Compare(a.Length(), b.Length()) })
	median, worst := waits[len(waits)/2], waits[len(waits)-1]
	t.Logf("%s: %d waits, median %s, longest %s", what, len(waits), median.Length().Round(time.Millisecond), worst.Length().Round(time.Millisecond))
	if worst.Length() > bound+allowance() {
		t.Errorf("%s: %s waited %s for %s, from %s; the bound is %s", what, worst.Workflow, worst.Length(), worst.For, worst.From.Format(time.StampMilli), bound)
	}
}
