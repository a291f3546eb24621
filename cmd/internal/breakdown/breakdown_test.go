package breakdown_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/cmd/internal/runtest"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/timeline"
)

func TestThePathGivesEachGapToWhatWaited(t *testing.T) {
	d := runtest.New("w")
	d.Task("a", 7, runtest.Runs(2))
	d.Task("aside", 7, runtest.Runs(1))
	d.Task("b", 10, runtest.Part{Stage: breakdown.Unknown, Seconds: 3})
	d.Wait("", 0, runtest.Part{Stage: timeline.Queued, Seconds: 3})
	d.Wait("w", 3, runtest.Part{Stage: timeline.Lock, Seconds: 4})
	var got []string
	for _, s := range d.Run().Path {
		got = append(got, fmt.Sprint(s.Bar.Who(), " ", s.Name, " ", s.Took()))
	}
	if want := []string{"the workflow queued 3s", "main lock 4s", "a running 2s", "b between 1s", "b unknown 3s"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestADaemonIsOnThePathUntilItRuns(t *testing.T) {
	d := runtest.New("w")
	d.Task("db(0)", 0, runtest.Part{Stage: timeline.Pulling, Seconds: 5}, runtest.Runs(10)).PodIP = "10.0.0.1"
	d.Status.Nodes[api.NodeID("w", "w.db")].FinishedAt.Time = runtest.At(5)
	d.Task("client", 5, runtest.Runs(10))
	want := []breakdown.Share{{Stage: timeline.Pulling, Took: 5 * time.Second}, {Stage: timeline.Running, Took: 10 * time.Second}}
	if run := d.Run(); !slices.Equal(run.Shares(), want) || run.Path[1].Bar.Path() != "client" {
		t.Error(run.Shares(), run.Path)
	}
}

// labels also counts the nodes that the rows hold, in folds or not.
func labels(rows []breakdown.Row) (shown []string, nodes int) {
	for _, r := range rows {
		if shown, nodes = append(shown, r.Label), nodes+1; r.Fold != nil {
			nodes += len(r.Fold.Rows) - 1
		}
	}
	return shown, nodes
}

func TestAFanOutFoldsAroundWhatMatters(t *testing.T) {
	run := runtest.FanOut(10000).Run()
	shown, nodes := labels(run.Rows(40))
	for _, want := range []string{"split", "work(7)", "work(70)", "work(170)", run.Path[len(run.Path)-1].Bar.Path()} {
		if !slices.Contains(shown, want) {
			t.Errorf("no %s in %q", want, shown)
		}
	}
	if len(shown) > 40 || nodes != len(run.Bars) || len(run.AllRows()) != len(run.Bars) {
		t.Errorf("%d rows hold %d of %d nodes, and there are %d in all", len(shown), nodes, len(run.Bars), len(run.AllRows()))
	}
}

func TestAFoldCountsWhatRanAtOnce(t *testing.T) {
	d := runtest.New("w")
	for i := range 100 {
		// The first 20 run together, and the others then one at a time.
		d.Task(fmt.Sprintf("work(%d)", i), 0, runtest.Part{Stage: timeline.Lock, Seconds: float64(max(i-19, 0))}, runtest.Runs(1))
	}
	rows := d.Run().Rows(40)
	fold := rows[len(rows)-1].Fold
	if fold.Summary != "97 succeeded; 1s to 1m18s, median 30s; up to 20 at once" || !slices.Equal(fold.Load(3), []float64{1, 0.05, 0.05}) {
		t.Error(fold.Summary, fold.Load(3))
	}
}

func TestTheStepsBesideALoopStayInView(t *testing.T) {
	for tasks, want := range map[int]int{25: 25, 500: 15} {
		d := runtest.FanOut(1000)
		for i := range tasks {
			d.Task(fmt.Sprint("task-", i), 0, runtest.Runs(float64(i)/100))
		}
		shown, _ := labels(d.Run().Rows(40))
		beside := slices.DeleteFunc(slices.Clone(shown), func(label string) bool { return !strings.HasPrefix(label, "task-") })
		if len(beside) < want || len(shown) > 50 || !slices.Contains(beside, fmt.Sprint("task-", tasks-1)) || !slices.Contains(shown, "work(7)") {
			t.Errorf("with %d tasks: %q", tasks, shown)
		}
	}
}

func TestWorkGrowsWithTheNodes(t *testing.T) {
	allocations := func(items int) float64 {
		d := runtest.FanOut(items)
		return testing.AllocsPerRun(1, func() {
			run := d.Run()
			run.Rows(40)
			run.LongestWaits()
			run.Report()
		})
	}
	if small, large := allocations(1000), allocations(10000); large > 12*small {
		t.Errorf("%v allocations for 1,000 items, and %v for 10,000", small, large)
	}
}

func TestOnlyFailuresThatCountAreListed(t *testing.T) {
	d := runtest.New("w")
	d.Task("flaky(0)", 0, runtest.Runs(1)).Phase = api.Failed
	d.Task("flaky(1)", 1, runtest.Runs(1))
	d.Fail(d.Task("late", 0, runtest.Runs(9)), "stopped")
	for i := range 2 {
		attempt := d.Task(fmt.Sprintf("broken(%d)", i), float64(i), runtest.Runs(1))
		attempt.Flag.Retried = true
		d.Fail(attempt, "exit code 1")
	}
	d.Status.Nodes[api.NodeID("w", "w.broken")].Type = api.TypeRetry
	var got []string
	for _, b := range d.Run().Failures() {
		got = append(got, b.Path())
	}
	if !slices.Equal(got, []string{"broken(1)", "late"}) {
		t.Error(got)
	}
}

// A client can write any status, and the kubelets' clocks can be wrong.
func TestThePathCoversAnyRun(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		when := func() time.Time {
			return []time.Time{{}, time.Unix(1<<36, 0), runtest.At(-500), runtest.At(random.Float64() * 30)}[min(random.IntN(20), 3)]
		}
		d := runtest.FanOut(random.IntN(30))
		ids := []string{"", "gone"}
		for _, b := range d.Run().Bars {
			ids = append(ids, b.ID)
		}
		for _, id := range ids[2:] {
			if n := d.Status.Nodes[id]; random.IntN(3) == 0 {
				n.Type, n.Phase = api.NodeType(pick("Pod", "Retry", "StepGroup", "DAG", "?")), api.Phase(pick("", "Running", "Failed", "Omitted"))
				n.BoundaryID, n.Children, n.Name = pick(ids...), []string{pick(ids...), pick(ids...)}, pick(n.Name, n.Name+"[", "", ")(")
				stages := []timeline.Stage{{Name: timeline.Lock, Start: when(), End: when()}, {Name: "new", Start: when(), End: when()}}
				d.Spans[id] = timeline.Span{Start: when(), End: when(), Stages: stages[:random.IntN(3)], Waits: stages[random.IntN(3):]}
			}
		}
		run := d.Run()
		var sum time.Duration
		for _, share := range run.Shares() {
			sum += share.Took
		}
		if sum != run.Root.Took() {
			t.Fatalf("seed %d: the shares come to %s of %s", seed, sum, run.Root.Took())
		}
		_, folded := labels(run.Rows(5))
		if _, all := labels(run.AllRows()); folded != all {
			t.Fatalf("seed %d: the folded rows hold %d nodes of %d", seed, folded, all)
		}
		if text, err := json.Marshal(run.Report()); err != nil || strings.Contains(string(text), "null") {
			t.Fatalf("seed %d: %v: %s", seed, err, text)
		}
	}
}

func TestSpell(t *testing.T) {
	for text, want := range map[string]string{
		"0s": "0s", "12.4ms": "12ms", "999ms": "1s", "15.04s": "15s", "59.97s": "1m", "61s": "1m01s", "59m59.7s": "1h", "25h": "1d01h", "-1.5s": "-1.5s",
	} {
		if d, _ := time.ParseDuration(text); breakdown.Spell(d) != want {
			t.Errorf("%s is spelt %s, not %s", text, breakdown.Spell(d), want)
		}
	}
}

func BenchmarkFanOut(b *testing.B) {
	for _, items := range []int{1000, 10000, 100000} {
		b.Run(fmt.Sprint(items), func(b *testing.B) {
			d := runtest.FanOut(items)
			for b.Loop() {
				d.Run().Rows(40)
			}
		})
	}
}

func shares(run *breakdown.Run) string { return fmt.Sprint(run.Shares()) }

func TestARecordedWaitForParallelismIsOnThePath(t *testing.T) {
	d := runtest.New("w")
	d.Task("first", 0, runtest.Runs(5))
	for i := range 3 {
		d.Task(fmt.Sprint("task-", i), float64(5+10*i), runtest.Runs(10))
	}
	if got := shares(d.Run()); got != "[{running 35s}]" {
		t.Errorf("with no record: %s", got)
	}
	d.Wait("", 5, runtest.Part{Stage: timeline.Queued, Seconds: 20, Cause: "parallelism of 1 is reached"})
	if got := shares(d.Run()); got != "[{queued 20s} {running 15s}]" {
		t.Error(got)
	}
}

func TestTheTimeBeforeARetryIsNamed(t *testing.T) {
	kept := runtest.New("w")
	kept.Wait("", 0, runtest.Part{Stage: timeline.Lock, Seconds: 2})
	kept.Task("done", 2, runtest.Runs(3))
	// Nothing is left of this one's first run, so its late start looks like a wait.
	bare := runtest.New("w")
	bare.Labels = map[string]string{"workflows.argoproj.io/action": "Retry"}
	bare.Wait("", 0, runtest.Part{Stage: timeline.Queued, Seconds: 50})
	for want, d := range map[string]runtest.DAG{"[{lock 2s} {running 7s} {retry 45s}]": kept, "[{running 4s} {retry 50s}]": bare} {
		d.Task("again", 50, runtest.Runs(4))
		d.Status.StartedAt.Time = runtest.At(50)
		if got := shares(d.Run()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestContainersRunWithinTheirPod(t *testing.T) {
	d := runtest.New("w")
	pod := d.Task("set", 0, runtest.Part{Stage: timeline.Pulling, Seconds: 20}, runtest.Runs(5))
	first, second := d.Task("set.a", 0, runtest.Part{Stage: breakdown.Unknown, Seconds: 23}), d.Task("set.b", 0, runtest.Part{Stage: breakdown.Unknown, Seconds: 25})
	first.Type, first.BoundaryID, first.Children = api.TypeContainer, pod.ID, []string{second.ID}
	second.Type, second.BoundaryID = api.TypeContainer, pod.ID
	d.Fail(second, "exit code 1")
	run := d.Run()
	var got []string
	for _, b := range run.Bars[1].Inner {
		got = append(got, fmt.Sprint(b.Path(), " ", b.Segments()[0].Name, " ", b.Took()))
	}
	if !slices.Equal(got, []string{"set.a running 3s", "set.b running 2s"}) || len(run.Failures()) != 1 {
		t.Error(got, len(run.Failures()))
	}
}

func TestARunWithNoRecordSaysSoAndShowsItsBackoff(t *testing.T) {
	d := runtest.New("w")
	d.Annotations = nil
	for i := range 2 {
		d.Task(fmt.Sprintf("flaky(%d)", i), float64(30*i), runtest.Part{Stage: timeline.Starting, Seconds: 1}, runtest.Runs(4)).Flag.Retried = true
	}
	d.Status.Nodes[api.NodeID("w", "w.flaky")].Type = api.TypeRetry
	run := d.Run()
	if got := shares(run); got != "[{starting 2s} {running 8s} {backoff 25s}]" || !strings.Contains(fmt.Sprint(run.Caveats()), "no record") {
		t.Error(got, run.Caveats())
	}
	if waits, _ := run.LongestWaits(); len(waits) != 1 {
		t.Errorf("a second that rounding can explain is listed as a wait: %v", waits)
	}
}
