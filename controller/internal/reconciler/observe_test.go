package reconciler

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/telemetry"
	"oarlock.dev/oarlock/telemetry/tally"
)

// readings returns the sum of each counter and gauge, by its name and its phase if it has one.
func readings(t *testing.T) map[string]float64 {
	sums := map[string]float64{}
	for _, m := range must(tally.Producer{Registry: &tally.Default, TrimPrefix: telemetry.ArgoPrefix}.Produce(t.Context()))[0].Metrics {
		counter, _ := m.Data.(metricdata.Sum[float64])
		gauge, _ := m.Data.(metricdata.Gauge[float64])
		for _, point := range append(counter.DataPoints, gauge.DataPoints...) {
			phase, _ := point.Attributes.Value("phase")
			sums[strings.TrimSpace(m.Name+" "+phase.AsString())] += point.Value
		}
	}
	return sums
}

func TestACommitCountsOnceWhateverBecomesOfIt(t *testing.T) {
	for name, fault := range map[string]func(func() error) error{"lost": lose, "reply lost": loseReply} {
		before, o := readings(t), submit(t).claim()
		o.patch(`{"spec": {"templateDefaults": {"metrics": {"prometheus": [{"name": "ends", "help": "h", "counter": {"value": "1"}}]}}}}`)
		o.faults["commit"] = fault
		o.work()
		o.exit("a", 0)
		o.faults["commit"] = fault
		o.work()
		deposed := o
		o = o.claim()
		o.work()
		o.exit("b", 0)
		o.faults["commit"] = fault
		o.work()
		_ = deposed.seeWorkflow().seePods().reconcile()

		after := readings(t)
		for series, want := range map[string]float64{
			"total_count Running": 1, "total_count Succeeded": 1, "ends": 3,
			"pods_total_count Pending": 2, "pods_total_count Running": 2, "pods_total_count Succeeded": 2,
		} {
			if got := after[series] - before[series]; got != want {
				t.Errorf("%s: %s rose by %v, want %v", name, series, got, want)
			}
		}
	}
}

func TestTheGaugesShowAnUnwellShard(t *testing.T) {
	o := submit(t).claim()
	defer metrics.RegisterCollector(o.reconciler.CollectGauges)()
	o.patch(`{"spec": {"metrics": {"prometheus": [
		{"name": "age", "help": "h", "gauge": {"realtime": true, "value": "{{workflow.duration}}"}},
		{"name": "gauge", "help": "h", "gauge": {"realtime": true, "value": "{{workflow.duration}}"}}]}}}`)
	o.work()
	o.exit("a", 0)
	_ = o.seePods().reconcile()
	o.exit("b", 0)
	o.faults["commit"] = lose
	_ = o.seePods().reconcile()
	o.skew += time.Hour
	unwell := readings(t)
	o.work()
	well := readings(t)
	for _, name := range []string{"oarlock_cache_lag_seconds", "oarlock_workflow_overdue_seconds", "age"} {
		if unwell[name] < 3600 {
			t.Errorf("%s is %v after an hour", name, unwell[name])
		}
	}
	if unwell["gauge Running"] != 1 || well["gauge Running"] != 0 || well["oarlock_workflow_overdue_seconds"] != 0 {
		t.Errorf("got %v, and then %v", unwell, well)
	}
	if conditions := o.workflow().Status.Conditions; !strings.Contains(string(o.request(http.MethodGet, "", "")), "the controller has a metric of that name") {
		t.Errorf("got %v", conditions)
	}
}

// traceOf returns the names of the spans in a workflow's trace, and fails if one is an orphan.
func traceOf(t *testing.T, spans *tracetest.InMemoryExporter) map[trace.SpanID]string {
	t.Helper()
	names, all := map[trace.SpanID]string{}, spans.GetSpans()
	for _, span := range all {
		names[span.SpanContext.SpanID()] = span.Name
	}
	for _, span := range all {
		if span.Parent.IsValid() && names[span.Parent.SpanID()] == "" {
			t.Errorf("%s is an orphan", span.Name)
		}
	}
	maps.DeleteFunc(names, func(_ trace.SpanID, name string) bool {
		return !slices.Contains([]string{"workflow", "main", "[0]", "[1]", "a", "b"}, name)
	})
	spans.Reset()
	return names
}

func TestATraceOutlivesItsWorkflowAndItsOwner(t *testing.T) {
	spans := tracetest.NewInMemoryExporter()
	defer telemetry.ExportSpans(sdktrace.WithSyncer(spans))(context.Background()) //nolint:errcheck // Memory takes everything.

	o := submit(t).claim()
	o.work()
	o.request(http.MethodDelete, "application/json", "")
	o.work()
	if names := traceOf(t, spans); len(names) != 4 {
		t.Errorf("a workflow that was deleted in its first step has the spans %v", names)
	}

	o = submit(t).claim()
	o.finish("a", "b")
	first := traceOf(t, spans)
	if err := o.claim().reconciler.Retrace(t.Context(), must(kube.Get(t.Context(), store.Workflows, o.key.Namespace, o.key.Name))); err != nil {
		t.Fatal(err)
	}
	if again := traceOf(t, spans); len(first) != 6 || !maps.Equal(first, again) {
		t.Errorf("got %v, and then %v", first, again)
	}
}

func TestAWorkflowShowsOnlySoManyRealTimeGauges(t *testing.T) {
	for room, refused := range map[int]bool{1: true, 2: false} {
		o := submit(t).claim()
		o.work()
		const gauge = `{"name": %q, "help": "h", "gauge": {"realtime": true, "value": "{{workflow.duration}}"}}`
		o.patch(fmt.Sprintf(`{"spec": {"metrics": {"prometheus": [`+gauge+","+gauge+`]}}}`, "first", "second"))
		// These stand for the gauges of a large fan-out.
		sample := engine.Sample{NodeID: o.nodeID("a"), Since: o.Now()}
		o.check(json.Unmarshal(fmt.Appendf(nil, gauge, "fan_out"), &sample.Metric))
		fanOut := slices.Repeat([]engine.Sample{sample}, metrics.MaxRealtime-room)
		if refused := o.reconciler.memoryOf(o.key).metrics.Add(o.key.Namespace, fanOut); len(refused) > 0 {
			t.Fatal(refused[0])
		}
		o.work()
		tooMany := fmt.Sprintf("the workflow shows %d real-time gauges, which is the limit", metrics.MaxRealtime)
		if stored := string(o.request(http.MethodGet, "", "")); strings.Contains(stored, tooMany) != refused {
			t.Errorf("with room for %d of two gauges: %s", room, stored)
		}
	}
}
