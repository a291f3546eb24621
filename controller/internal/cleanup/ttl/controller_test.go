package ttl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
)

const metadataOnly = !wholeObject

var noon = time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)

// workflow returns one that was created, and ended, n seconds after noon.
func workflow(n int, phase api.Phase, ttl *int32) *store.Object {
	at := noon.Add(time.Duration(n) * time.Second)
	return &store.Object{ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprint(n), UID: types.UID(fmt.Sprint(n)), Generation: 2, CreationTimestamp: metav1.NewTime(at),
		Labels:      map[string]string{api.LabelCompleted: "true", api.LabelPhase: string(phase)},
		Annotations: map[string]string{api.AnnotationFinished: api.Ending{At: at, Generation: 2, TTL: ttl}.String()},
	}}
}

func TestExpiry(t *testing.T) {
	wf := workflow(0, api.Succeeded, new(int32(60)))
	if got := expiry(wf, metadataOnly); got.action != remove || !got.due.Equal(noon.Add(61*time.Second)) {
		t.Errorf("from metadata: %+v", got)
	}
	wf.Generation++
	if got := expiry(wf, metadataOnly); got.action != inspect {
		t.Errorf("after an edit: %+v", got)
	}
	for spec, want := range map[string]time.Duration{
		`{"ttlStrategy":{"secondsAfterSuccess":5}}`: 6 * time.Second,
		`{}`: 10 * time.Second,
		`{"ttlStrategy":{"secondsAfterFailure":5}}`: 0,
	} {
		wf.JSON = fmt.Appendf(nil, `{"spec":%s,"status":{"phase":"Succeeded","finishedAt":%q,
			"storedWorkflowTemplateSpec":{"ttlStrategy":{"secondsAfterCompletion":9}}}}`, spec, noon.Format(time.RFC3339))
		if got := expiry(wf, wholeObject); (got == nil) != (want == 0) || got != nil && got.due.Sub(noon) != want {
			t.Errorf("%s: %+v", spec, got)
		}
	}
}

func TestTooManyEditedWorkflowsAreAskedForWhole(t *testing.T) {
	for _, whole := range []bool{false, true} {
		c := New(Options{Now: func() time.Time { return noon.Add(time.Hour) }})
		c.removals.limit = 40
		for n := range 100 {
			wf := workflow(n, api.Succeeded, nil)
			wf.Generation++
			wf.JSON = fmt.Appendf(nil, `{"spec":{"ttlStrategy":{"secondsAfterSuccess":604800}},"status":{"phase":"Succeeded","finishedAt":%q}}`, noon.Format(time.RFC3339))
			c.Seen(wf, whole)
		}
		if c.Overflowed() == whole || c.NeedsRelist() == whole {
			t.Errorf("told of them whole: %t; overflowed: %t; needs a relist: %t", whole, c.Overflowed(), c.NeedsRelist())
		}
	}
}

func TestRetentionKeepsTheNewestInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keep := rapid.IntRange(0, 12).Draw(t, "keep")
		c := New(Options{Retention: &config.Retention{Completed: keep, Failed: 1}})
		c.Seen(workflow(-1, api.Failed, nil), metadataOnly)
		// Neither counts: one was deleted, and the other awaits the archive.
		c.Seen(workflow(98, api.Succeeded, nil), metadataOnly)
		c.Left(workflow(98, api.Succeeded, nil))
		pending := workflow(99, api.Succeeded, new(int32))
		pending.Labels[api.LabelArchiving] = api.ArchivePending
		c.Seen(pending, metadataOnly)

		all := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}
		for _, n := range rapid.Permutation(slices.Repeat(all, 2)).Draw(t, "order") {
			c.Seen(workflow(n, api.Succeeded, nil), metadataOnly)
		}
		var doomed []int
		for task := range maps.Values(c.removals.tasks) {
			doomed = append(doomed, int(task.due.Sub(noon).Seconds()))
		}
		if slices.Sort(doomed); !slices.Equal(doomed, all[:max(0, len(all)-keep)]) {
			t.Fatalf("%v are to be deleted", doomed)
		}
	})
}

func TestRetentionLeavesTTLsToTheShards(t *testing.T) {
	c := New(Options{Retention: &config.Retention{Completed: 2}})
	expiring, edited := workflow(0, api.Succeeded, new(int32)), workflow(1, api.Succeeded, nil)
	edited.Generation++
	if wake := append(c.Seen(expiring, metadataOnly), c.Seen(edited, metadataOnly)...); len(wake) > 0 {
		t.Errorf("%v are to be read or deleted", wake)
	}
}

func TestARecountSparesTheNewestOfThoseThatAreLeft(t *testing.T) {
	c := New(Options{Retention: &config.Retention{Completed: 3}})
	for n := range 8 {
		c.Seen(workflow(n, api.Succeeded, nil), metadataOnly)
	}
	c.Left(workflow(7, api.Succeeded, nil))
	c.Left(workflow(6, api.Succeeded, nil))
	if got := fmt.Sprint(slices.SortedFunc(slices.Values(c.Recount()), store.Key.Compare)); got != "[/0 /1 /2]" {
		t.Errorf("%s are to be deleted", got)
	}
}

// downArchive counts how often it is asked.
type downArchive struct {
	Archive
	asked int
}

func (a *downArchive) Ready(context.Context) error {
	a.asked++
	return errors.New("no route to host")
}

func TestOneShardWaitsForADatabaseThatIsDown(t *testing.T) {
	db := &downArchive{}
	options := Options{Archive: &Archiver{Archive: db}, Now: func() time.Time { return noon }, Log: slog.New(slog.DiscardHandler)}
	for n := range 4 {
		c, wf := New(options), workflow(n, api.Succeeded, nil)
		wf.Labels[api.LabelArchiving] = api.ArchivePending
		c.Seen(wf, metadataOnly)
		if next := c.Reconcile(t.Context(), wf.Key()); !next.Equal(noon.Add(recheckInterval)) {
			t.Errorf("it is to be tried again at %s", next)
		}
	}
	if db.asked != 1 {
		t.Errorf("the database was asked %d times", db.asked)
	}
}

func TestAShardSaysWhenItsPartOfTheRoomIsFull(t *testing.T) {
	const shards = 32
	full := false
	c := New(Options{Shards: shards, Full: func() { full = true }})
	for n := range maxTasks/shards + 1 {
		if full {
			t.Fatalf("it is full with %d tasks", n)
		}
		c.Seen(workflow(n, api.Succeeded, new(int32)), metadataOnly)
	}
	if !full {
		t.Error("it has room for more than its part")
	}
}

func TestMemoryIsBoundedAndNothingIsForgotten(t *testing.T) {
	const count, limit = 1000, 40
	left, now := map[store.Key]*store.Object{}, noon
	for n := range count {
		wf := workflow(n/3, api.Succeeded, new(int32(60)))
		wf.UID = types.UID(fmt.Sprint(n))
		left[wf.Key()] = wf
	}
	var c *Controller
	for ; len(left) > 0; now = now.Add(time.Second) {
		if c == nil || c.NeedsRelist() {
			c = New(Options{Now: func() time.Time { return now }})
			c.removals.limit = limit
			for _, wf := range left {
				if c.Seen(wf, metadataOnly); len(c.removals.tasks) > limit {
					t.Fatalf("it holds %d", len(c.removals.tasks))
				}
			}
		}
		for key, wf := range left {
			if task := c.task(key); task != nil && !now.Before(task.due) {
				c.Left(wf)
				delete(left, key)
			} else if late := now.Sub(expiry(wf, metadataOnly).due); late > time.Second {
				t.Fatalf("%s is %s late", wf.UID, late)
			}
		}
	}
}

// BenchmarkAMillionFinishedWorkflows reports what a controller holds once it has seen them, each with a TTL.
func BenchmarkAMillionFinishedWorkflows(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	for b.Loop() {
		before, c := heap(), New(Options{})
		for n := range 1_000_000 {
			c.Seen(workflow(n*7919%1_000_003, api.Succeeded, new(int32(86400))), metadataOnly)
		}
		b.ReportMetric(heap()-before, "MiB")
		b.ReportMetric(float64(len(c.removals.tasks)), "tasks")
	}
}
