package simulation

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
)

// fixedSeeds take about 40 s.
const fixedSeeds = 2000

var (
	first    = flag.Uint64("first", 0, "the first seed to run")
	seeds    = flag.Uint64("seeds", fixedSeeds, "how many seeds to run")
	failures = flag.Int("failures", 1, "after how many failures to stop")
	only     = flag.String("only", "", "run only the seeds whose plan, the first line of a trace, matches this `regexp`")
	replays  = flag.Uint64("replays", 0, "how many of the seeds to run twice, and compare")
	trace    = flag.Bool("whole-trace", false, "print each run's whole trace")
)

func TestMain(m *testing.M) {
	// These settings let the global random source be seeded, and make stack traces show the seed.
	os.Setenv("GODEBUG", "randseednop=0,tracebacklabels=1")
	klog.SetLogger(logr.Discard())
	// One of the default handlers sleeps according to the time of the last error, which may come from an earlier run's
	// clock.
	utilruntime.ErrorHandlers = nil
	// Little memory outlives a run, and at the default setting garbage collection takes a third of the time.
	debug.SetGCPercent(1000)
	// One thing happens at a time, so a second core would only be woken and put to sleep.
	runtime.GOMAXPROCS(1)
	os.Exit(m.Run())
}

func check(t *testing.T, seed uint64) Result {
	t.Helper()
	result := Run(t, seed)
	if *trace {
		fmt.Print(result.Trace)
	}
	if result.Failure != "" {
		t.Errorf("seed %d broke %s\n%s\nReplay it with: go test ./test/simulation -run TestSeeds -first %[1]d -seeds 1 -whole-trace",
			seed, result.Failure, result.Trace.Short())
	}
	return result
}

func TestSeeds(t *testing.T) {
	counts, failed := map[string]int{}, 0
	wanted, ran := regexp.MustCompile(*only), uint64(0)
	for seed := *first; seed < *first+*seeds; seed++ {
		if _, plan := planOf(seed); !wanted.MatchString(fmt.Sprintf("%+v", plan)) {
			continue
		}
		ran++
		result := check(t, seed)
		for what, n := range result.Counts {
			counts[what] += n
		}
		if result.Failure != "" {
			failed++
			if failed == *failures {
				return
			}
		}
	}
	var summary []string
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		summary = append(summary, fmt.Sprint(what, " ", counts[what]))
	}
	t.Logf("%d seeds from %d to %d: %s", ran, *first, *first+*seeds-1, strings.Join(summary, ", "))
	if ran == 0 {
		t.Error("no seed was run")
	}
	if ran == *seeds && ran >= fixedSeeds {
		expectCoverage(t, counts)
	}
}

// expectCoverage fails if some fault was never injected, or some check never had anything to check.
func expectCoverage(t *testing.T, counts map[string]int) {
	if several := counts[severalOfBoth]; uint64(several) < *seeds*2/3 {
		t.Errorf("only %d of %d seeds had several shards and replicas", several, *seeds)
	}
	faults := slices.Concat(requestFaults, watchFaults, incidents, podFaults, forgeries, edits, []Fault{takeOver, secondNamespace})
	for _, hook := range webhooks {
		faults = append(faults, hook.fault())
	}
	judged := []Fault{
		stepsRun, permitsUsed, permitsPassed, scheduledStarted, workflowsCollected, shutdownsTimed, stoppedLogs, daemonsTested,
		reshardedCommits, handBacksChecked, takenBack, argosResults, finishedNextDoor, grantsNextDoor,
		uncommittedStops, refusalsShown, deletionsConfirmed, parametersKept, rewrittenSteps,
	}
	for _, what := range append(faults, judged...) {
		if counts[string(what)] == 0 {
			t.Errorf("no seed had %q", what)
		}
	}
}

// A seed that passes is evidence whether or not it replays exactly, so only the long run tests the replay.
func TestASeedReplaysExactly(t *testing.T) {
	if *replays == 0 {
		t.Skip("run `make simulate`, or give -replays")
	}
	for seed := *first; seed < *first+*replays; seed++ {
		if diff := cmp.Diff(Run(t, seed).Trace.String(), Run(t, seed).Trace.String()); diff != "" {
			t.Errorf("seed %d does not replay:\n%.4000s", seed, diff)
		}
	}
}
