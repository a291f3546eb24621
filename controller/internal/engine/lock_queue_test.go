package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

func lockedLoop(items int, template string) string {
	return fmt.Sprintf(`steps: [[{name: a, template: t, withSequence: {count: %d}, arguments: {parameters: [{name: in, value: "{{item}}"}]}}]]
templates: [{name: t, inputs: {parameters: [{name: in}]}, %s, %s}]`, items, template, doing("ok"))
}

func (w *world) waiters() (n int) {
	for _, node := range w.wf().Status.Nodes {
		if node.AwaitsLock() {
			n++
		}
	}
	return n
}

func TestALoopKeepsOnlySoManyItemsInAQueue(t *testing.T) {
	for template, want := range map[string]int{
		takesMutex: 100,
		takesMutex + `, retryStrategy: {limit: 1}`:                                     100,
		`synchronization: {mutexes: [{name: m, namespace: "{{workflow.namespace}}"}]}`: 100,
		// Each of these needs its node now.
		takesMutex + `, timeout: 1h`: 130,
		`synchronization: {mutexes: [{name: "{{=inputs.parameters.in == '129' ? 'other' : 'm'}}"}]}`: 129,
	} {
		w := start(t, lockedLoop(130, template)).lockedOut(mutex)
		if w.reconcile(); w.waiters() != want {
			t.Errorf("with %s, %d items wait, want %d", template, w.waiters(), want)
		}
	}
}

func TestALoopThatQueuesRunsEveryItemInOrder(t *testing.T) {
	w := startUnchecked(t, lockedLoop(260, takesMutex))
	w.until(func() bool {
		if left := 260 - len(w.started); w.waiters() > 100 || w.waiters() < min(left, 50) {
			t.Fatalf("%d items wait, of %d that are left", w.waiters(), left)
		}
		if len(w.started)%40 == 0 {
			w.edit(func(*api.Workflow) {})
		}
		return false
	})
	w.expect(`* Succeeded | * progress = 260/260`)
	for i, p := range w.started {
		if name := p.fact.Pod.Annotations["workflows.argoproj.io/node-name"]; !strings.HasSuffix(name, fmt.Sprintf("(%d:%d)", i, i)) {
			t.Fatalf("pod %d is that of %s", i, name)
		}
	}
}

func TestALoopThatQueuesAsksForEveryPermit(t *testing.T) {
	w := start(t, lockedLoop(700, takesSemaphore))
	w.locks.limits = map[permit.Lock]int{semaphore: 150}
	if w.reconcile(); len(w.pods) != 150 || w.waiters() != 300 {
		t.Errorf("%d items run and %d wait", len(w.pods), w.waiters())
	}
}

func TestALoopThatQueuesIsStoppedAndRetried(t *testing.T) {
	w := startUnchecked(t, lockedLoop(130, takesMutex)).lockedOut(mutex)
	w.settle().patchSpec("shutdown", "Terminate").settle().expect(`* Failed`)
	if w.argoRetry().lockedOut("").settle().expect(`* Succeeded`); len(w.started) != 130 {
		t.Errorf("%d items ran", len(w.started))
	}
}

func TestAGrantCostsTheSameInALongLoop(t *testing.T) {
	allocations := func(items int) float64 {
		w := startUnchecked(t, lockedLoop(items, takesMutex))
		w.reconcile()
		return testing.AllocsPerRun(10, func() {
			started := len(w.started)
			w.until(func() bool { return len(w.started) > started })
		})
	}
	if short, long := allocations(100), allocations(1600); long > 1.2*short {
		t.Errorf("a grant makes %v allocations among 100 items, and %v among 1,600", short, long)
	}
}

// BenchmarkGrant is a whole loop whose items share a mutex. The cost of a grant should not grow with their number.
func BenchmarkGrant(b *testing.B) {
	for _, n := range []int{100, 1600} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				startUnchecked(b, lockedLoop(n, takesMutex)).settle()
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "us/grant")
		})
	}
}
