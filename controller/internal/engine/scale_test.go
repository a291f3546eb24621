package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
)

func fanOut(n int) string {
	return fmt.Sprintf(`steps: [[{name: a, template: slow, withSequence: {count: %d}}], [{name: b, template: ok}]]`, n)
}

func taskChain(n int) string {
	tasks := []string{`{name: t0, template: ok}`}
	for i := 1; i < n; i++ {
		tasks = append(tasks, fmt.Sprintf(`{name: t%d, template: ok, depends: t%d}`, i, i-1))
	}
	return `dag: {tasks: [` + strings.Join(tasks, ",") + `]}`
}

func startUnchecked(t testing.TB, spec string) *world {
	w := start(t, spec)
	w.unchecked = true
	return w
}

func TestCollidingIDs(t *testing.T) {
	const a, b = "s15093", "s964830"
	if api.NodeID("w", "w[0]."+a) != api.NodeID("w", "w[0]."+b) {
		t.Fatal("the names do not collide")
	}
	w := start(t, `steps: [[{name: `+a+`, say(1)!}, {name: `+b+`, say(2)!}], [{name: z, say({{steps.`+b+`.outputs.result}})!}]]`)
	w.settle().expect(`* Succeeded | * progress = 3/3 | z say = 2`)
	if p := w.started[1].fact.Pod; p.Name == w.started[0].fact.Pod.Name || p.Name != w.wf().PodName(w.node(b)) {
		t.Errorf("the second pod is named %s", p.Name)
	}
}

func TestRunawaysAreRefusedInSmallTurns(t *testing.T) {
	for want, spec := range map[string]string{
		"Maximum recursion depth exceeded": `steps: [[{name: a, template: main}, {name: b, template: main}]]`,
		"more than 100000 nodes": `{steps: [[{name: a, template: t, withSequence: {count: 50000}}]],
		  templates: [{name: t, steps: [[{name: b, template: ok, when: "false", withSequence: {count: 50000}}]]}]}`,
		"more than 64 MiB": `{steps: [[{name: a, template: t, withSequence: {count: 50000}}]],
		  templates: [{name: t, inputs: {parameters: [{name: p, default: "{{=sprig.repeat(200000, 'x')}}"}]}, steps: [[]]}]}`,
	} {
		t.Run(want, func(t *testing.T) {
			w, nodes := startUnchecked(t, spec), 0
			w.until(func() bool {
				added := len(w.wf().Status.Nodes) - nodes
				if nodes += added; added > 5001 {
					t.Fatalf("one reconcile added %d nodes", added)
				}
				return false
			})
			if status := w.wf().Status; status.Phase != api.Error || !strings.Contains(status.Message, want) {
				t.Errorf("it ended %s: %s", status.Phase, status.Message)
			}
		})
	}
}

func TestCostlyExpressionsAreSpreadOverDecisions(t *testing.T) {
	w := startUnchecked(t, `steps: [[{name: a, template: ok, withSequence: {count: 40}, when: "{{=len(sprig.repeat(4000000, 'x') + item)}} == 0"}]]`)
	if w.reconcile(); w.finished() || !w.last.WakeAt.Equal(w.now) {
		t.Fatalf("one decision did it all:\n%s", w.tree())
	}
	w.settle().expect(`* Succeeded | a(39:39) Skipped`)
}

var sizes = []int{10, 1000, 10_000}

// BenchmarkReconcile is a reconcile in which nothing has changed while every item of a fan-out runs.
func BenchmarkReconcile(b *testing.B) {
	for _, n := range sizes {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			w := startUnchecked(b, fanOut(n))
			w.until(func() bool { return w.now.Sub(epoch) > startDelay })
			for b.Loop() {
				w.takeTurn(w.run)
			}
		})
	}
}

// BenchmarkLastReconcile is the reconcile that finishes a workflow, and sums its progress.
func BenchmarkLastReconcile(b *testing.B) {
	for name, spec := range map[string]string{"fan-out/10000": fanOut(10_000), "chain/2000": taskChain(2000)} {
		b.Run(name, func(b *testing.B) {
			var last time.Duration
			for b.Loop() {
				w, began := startUnchecked(b, spec), time.Now()
				w.until(func() bool { last, began = time.Since(began), time.Now(); return false })
			}
			b.ReportMetric(last.Seconds()*1000, "ms/last-reconcile")
		})
	}
}

// BenchmarkChain is a whole run, one reconcile a task. Its cost should grow with n.
func BenchmarkChain(b *testing.B) {
	for _, n := range sizes {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				w := startUnchecked(b, taskChain(n))
				w.reconcile()
				b.StartTimer()
				w.settle()
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "us/task")
		})
	}
}
