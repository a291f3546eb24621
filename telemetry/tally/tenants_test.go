package tally

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

func customFor(t *testing.T, r *Registry, tenant string, d Definition, value string) Custom {
	t.Helper()
	c, err := r.CustomFor(tenant, d, map[string]string{"k": value})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func expectAmong(t *testing.T, all []string, most int, wanted ...string) {
	t.Helper()
	if len(all) > most {
		t.Errorf("there are %d series, want at most %d", len(all), most)
	}
	for _, want := range wanted {
		if !slices.Contains(all, want) {
			t.Errorf("no %s", want)
		}
	}
}

func TestAFloodOfCustomMetricsDisplacesOnlyItsOwn(t *testing.T) {
	buckets := make([]float64, maxBuckets)
	for i := range buckets {
		buckets[i] = float64(i)
	}
	for name, flood := range map[string]struct {
		count, most int
		make        func(number string) (Definition, string)
	}{
		"names": {12_000, 10_000, func(n string) (Definition, string) { return Definition{Name: "m" + n, Kind: KindCounter}, "" }},
		"help": {5000, 4000, func(n string) (Definition, string) {
			return Definition{"m" + n, strings.Repeat("h", maxHelp), KindCounter, nil}, ""
		}},
		"series": {12_000, MaxCustomSeries, func(n string) (Definition, string) { return Definition{Name: "good", Kind: KindCounter}, n }},
		"bytes": {200, 100, func(n string) (Definition, string) {
			return Definition{Name: "h", Kind: KindHistogram, Buckets: buckets}, n + strings.Repeat("x", 2000)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var r Registry
			good := Definition{Name: "good", Kind: KindCounter}
			// Being the first to use a series must not let it take that series along.
			customFor(t, &r, "bad", good, "early").Add(1)
			customFor(t, &r, "good", good, "early").Add(1)
			for i := range flood.count {
				d, value := flood.make(strconv.Itoa(i))
				customFor(t, &r, "bad", d, value).Add(1)
			}
			customFor(t, &r, "good", Definition{Name: "late", Kind: KindCounter}, "").Add(1)
			expectAmong(t, lines(t, Producer{Registry: &r}), flood.most, "good{k=early} 2", "late{} 1")
			if len(r.customs.families) > 10_000 {
				t.Errorf("%d names are remembered", len(r.customs.families))
			}
		})
	}
}

func TestAFloodOfRealTimeGaugesDisplacesOnlyItsOwn(t *testing.T) {
	var r Registry
	gauge := Definition{Name: "g", Kind: KindGauge}
	r.Report(func(reading Reading) {
		customFor(t, &r, "good", gauge, "early").Show(reading, 1)
		for i := range MaxCustomSeries + 5 {
			customFor(t, &r, "bad", gauge, strconv.Itoa(i)).Show(reading, 1)
		}
		customFor(t, &r, "good", gauge, "late").Show(reading, 1)
	})
	expectAmong(t, lines(t, Producer{Registry: &r}), MaxCustomSeries, "g{k=early} 1", "g{k=late} 1")
}

func TestANamespaceCannotUseUpADeclaredMetric(t *testing.T) {
	var r Registry
	c, g := r.Counter("c", "", "name", "namespace"), r.Gauge("g", "", "name")
	c.Inc(strings.Repeat("x", maxValue+1), "bad")
	for i := range MaxSeries + 4 {
		c.Inc(strconv.Itoa(i), "bad")
	}
	c.Inc("late", "good")
	r.Report(func(reading Reading) {
		for i := range MaxSeries {
			reading.AddFor("bad", g, 1, strconv.Itoa(i))
		}
		reading.AddFor("good", g, 1, "late")
	})
	expectAmong(t, lines(t, Producer{Registry: &r}), 2*(MaxSeries+1),
		"c{name=late,namespace=good} 1", "c{otel_metric_overflow=true} 5", "g{name=late} 1", "g{otel_metric_overflow=true} 1")
}

// The SDK never forgets a series, so this looks at what the instrument holds, and not at what is exported.
func TestChurnDoesNotFillTheInstrument(t *testing.T) {
	var r Registry
	c, names := r.Counter("c", "", "name", "namespace"), 0
	churn := func(tenant string, count int) {
		for range count {
			names++
			c.Inc(strconv.Itoa(names), tenant)
		}
	}
	held := func() int {
		var all metricdata.ResourceMetrics
		if err := c.metric.reader.Collect(t.Context(), &all); err != nil {
			t.Fatal(err)
		}
		return len(all.ScopeMetrics[0].Metrics[0].Data.(sumData).DataPoints)
	}

	churn("first", 10*MaxSeries)
	if got := held(); got != MaxSeries+1 {
		t.Errorf("after one tenant's churn the instrument holds %d series, want %d", got, MaxSeries+1)
	}

	// The worst case: tenant after tenant takes its whole share, until each has one series.
	for i := 2; i <= MaxSeries; i++ {
		churn(strconv.Itoa(i), MaxSeries/i+2)
	}
	worst := held()
	if limit := int(MaxSeries * (1 + math.Log(MaxSeries))); worst > limit {
		t.Errorf("the instrument holds %d series, want at most %d", worst, limit)
	}
	t.Logf("the instrument holds %d series", worst)

	for i := range MaxSeries {
		churn("first", 1)
		churn("late"+strconv.Itoa(i), 1)
	}
	if got := held(); got != worst {
		t.Errorf("more churn took the instrument from %d series to %d", worst, got)
	}
	expectAmong(t, lines(t, Producer{Registry: &r}), MaxSeries+1)
}

func TestAnEvictedSeriesThatReturnsIsNotPushedTwice(t *testing.T) {
	var r Registry
	c, pushing := r.Counter("c", "", "name"), Producer{Registry: &r, Pushes: true, Delta: true}
	for i := range MaxSeries {
		c.IncFor("bad", strconv.Itoa(i))
	}
	expectAmong(t, lines(t, pushing), MaxSeries, "c{name=0} 1")
	c.IncFor("good", "late")
	if all := lines(t, pushing); slices.Contains(all, "c{name=0} 0") {
		t.Fatal("the oldest series was not evicted")
	}
	c.IncFor("good", "0")
	expectAmong(t, lines(t, pushing), MaxSeries, "c{name=0} 1")
}
