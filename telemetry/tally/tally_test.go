package tally

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// lines returns one collection, sorted, with a line for each series.
func lines(t *testing.T, p Producer) (all []string) {
	t.Helper()
	scopes, err := p.Produce(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range scopes[0].Metrics {
		add := func(labels attribute.Set, value ...any) {
			all = append(all, fmt.Sprintf("%s{%s} %s", m.Name, labels.Encoded(attribute.DefaultEncoder()), fmt.Sprint(value...)))
		}
		var points []metricdata.DataPoint[float64]
		switch data := m.Data.(type) {
		case metricdata.Sum[float64]:
			points = data.DataPoints
		case metricdata.Gauge[float64]:
			points = data.DataPoints
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				add(point.Attributes, point.Count, point.Sum, point.BucketCounts)
			}
		}
		for _, point := range points {
			add(point.Attributes, point.Value)
		}
	}
	slices.Sort(all)
	return all
}

func expect(t *testing.T, p Producer, want ...string) {
	t.Helper()
	if got := lines(t, p); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func custom(t *testing.T, r *Registry, name string, kind Kind, value string) Custom {
	t.Helper()
	c, err := r.Custom(Definition{Name: name, Kind: kind}, map[string]string{"k": value})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestModifiersApplyWhileTheProcessRuns(t *testing.T) {
	var r Registry
	c, g, h := r.Counter("c", "", "a", "b"), r.Gauge("g", "", "a"), r.Histogram("h", "", []float64{1, 2})
	stop := r.Report(func(reading Reading) { reading.Add(g, 1, "x"); reading.Add(g, 2, "y") })
	record := func() {
		c.Inc("x", "1")
		c.Inc("x", "2")
		h.Observe(time.Second)
		h.Observe(3 * time.Second)
	}
	record()
	expect(t, Producer{Registry: &r}, "c{a=x,b=1} 1", "c{a=x,b=2} 1", "g{a=x} 1", "g{a=y} 2", "h{} 2 4 [1 0 1]")

	r.Configure(Settings{Modifiers: map[string]Modifier{"c": {DisabledAttributes: []string{"b"}}, "g": {DisabledAttributes: []string{"a"}}, "h": {HistogramBuckets: []float64{5}}}})
	record()
	expect(t, Producer{Registry: &r}, "c{a=x} 2", "g{} 3", "h{} 2 4 [2 0]")

	r.Configure(Settings{Modifiers: map[string]Modifier{"c": {DisabledAttributes: []string{"b"}}, "h": {Disabled: true}}})
	record()
	stop()
	expect(t, Producer{Registry: &r}, "c{a=x} 4")
}

func TestAScrapeTakesNothingFromTheDeltas(t *testing.T) {
	var r Registry
	r.Configure(Settings{Delta: true})
	c, h := r.Counter("p_c", ""), r.Histogram("p_h", "", []float64{1})
	for round := 1; round <= 3; round++ {
		c.Inc()
		h.Observe(time.Second)
		expect(t, Producer{Registry: &r}, fmt.Sprint("p_c{} ", round), fmt.Sprintf("p_h{} %d %[1]d [%[1]d 0]", round))
		expect(t, Producer{Registry: &r, Pushes: true, TrimPrefix: "p_"}, "c{} 1", "h{} 1 1 [1 0]")
	}
}

func TestSeriesAreBounded(t *testing.T) {
	var r Registry
	c := r.Counter("c", "", "name")
	for i := range MaxSeries + 5 {
		c.Inc(strconv.Itoa(i))
	}
	for i := range MaxCustomSeries + 5 {
		custom(t, &r, "busy", KindCounter, "").Add(1)
		custom(t, &r, "wide", KindCounter, strconv.Itoa(i)).Add(1)
	}
	all := lines(t, Producer{Registry: &r})
	if len(all) != MaxSeries+1+MaxCustomSeries || slices.Contains(all, "wide{k=0} 1") {
		t.Errorf("%d series", len(all))
	}
	for _, want := range []string{"c{otel_metric_overflow=true} 5", fmt.Sprint("busy{} ", MaxCustomSeries+5)} {
		if !slices.Contains(all, want) {
			t.Errorf("no %s", want)
		}
	}
}

func TestCustomSeriesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Registry
		r.Configure(Settings{TTL: time.Hour})
		custom(t, &r, "g", KindGauge, "kept").Set(1, 0)
		brief := custom(t, &r, "g", KindGauge, "brief")
		brief.Set(9, time.Minute)
		stop := r.Report(func(reading Reading) { brief.Show(reading, 3); brief.Show(reading, 2) })
		expect(t, Producer{Registry: &r}, "g{k=brief} 3", "g{k=kept} 1")
		stop()
		expect(t, Producer{Registry: &r}, "g{k=brief} 9", "g{k=kept} 1")
		time.Sleep(2 * time.Minute)
		expect(t, Producer{Registry: &r}, "g{k=kept} 1")
		time.Sleep(time.Hour)
		expect(t, Producer{Registry: &r})
	})
}

func TestWhatWouldSpoilAScrapeIsRefused(t *testing.T) {
	var r Registry
	r.Counter("total_count", "")
	r.Histogram("latency", "", nil)
	custom(t, &r, "own", KindGauge, "")
	for want, try := range map[string]struct {
		Definition
		label, value string
	}{
		"the controller has":   {Definition: Definition{Name: "latency", Kind: KindHistogram}},
		"already a gauge":      {Definition: Definition{Name: "own", Kind: KindCounter}},
		"those of total_count": {Definition: Definition{Name: "total", Kind: KindHistogram}},
		"those of latency":     {Definition: Definition{Name: "latency_sum", Kind: KindGauge}},
		"label le":             {Definition{Name: "h", Kind: KindHistogram}, "le", "1"},
		"label __name__":       {Definition{Name: "g", Kind: KindGauge}, "__name__", "up"},
		"bytes in all":         {Definition{Name: "g", Kind: KindGauge}, "k", strings.Repeat("x", maxLabelBytes)},
		"buckets":              {Definition: Definition{Name: "h", Kind: KindHistogram, Buckets: make([]float64, maxBuckets+1)}},
	} {
		if _, err := r.Custom(try.Definition, map[string]string{try.label: try.value}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRecordingDoesNotAllocate(t *testing.T) {
	var r Registry
	h := r.Histogram("h", "", []float64{1}, "kind", "verb")
	if n := testing.AllocsPerRun(100, func() { h.Observe(time.Second, "pods", "Create") }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestDeltasFollowTheSettings(t *testing.T) {
	var r Registry
	c, own := r.Counter("c", "", "a"), custom(t, &r, "own", KindCounter, "")
	pushing := Producer{Registry: &r, Pushes: true}
	count := func() { c.Inc("x"); own.Add(2) }
	count()
	expect(t, pushing, "c{a=x} 1", "own{} 2")

	r.Configure(Settings{Delta: true})
	count()
	expect(t, pushing, "c{a=x} 1", "own{} 2")
	expect(t, pushing, "c{a=x} 0", "own{} 0")

	// A metric that starts again from zero must not have its old total subtracted.
	restart := Modifier{DisabledAttributes: []string{"unused"}}
	r.Configure(Settings{Delta: true, Modifiers: map[string]Modifier{"c": restart, "own": restart}})
	count()
	expect(t, pushing, "c{a=x} 1", "own{} 2")
}

func TestAnEvictedSeriesIsNotExported(t *testing.T) {
	var r Registry
	h := r.Histogram("h", "", nil, "name", "namespace")
	for i := range MaxSeries {
		h.Observe(time.Second, strconv.Itoa(i), "bad")
	}
	h.Observe(time.Second, "late", "good")
	all := lines(t, Producer{Registry: &r})
	expectAmong(t, all, MaxSeries, "h{name=late,namespace=good} 1 1 [1]", "h{name=1,namespace=bad} 1 1 [1]")
}

func BenchmarkRecording(b *testing.B) {
	var r Registry
	h := r.Histogram("h", "", []float64{.1, 1, 10}, "kind", "verb")
	for b.Loop() {
		h.Observe(time.Second, "pods", "Create")
	}
}
