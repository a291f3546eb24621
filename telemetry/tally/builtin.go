package tally

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// A Counter only rises.
type Counter struct{ metric *builtIn }

// Counter declares a counter.
func (r *Registry) Counter(name, help string, labels ...string) Counter {
	return Counter{r.declare(Definition{Name: name, Help: help, Kind: KindCounter}, labels)}
}

// Inc adds one to a series.
func (c Counter) Inc(values ...string) { c.IncFor(c.metric.tenantOf(values), values...) }

// IncFor is Inc for a series whose tenant is not the value of its label "namespace".
func (c Counter) IncFor(tenant string, values ...string) { c.metric.record(tenant, 1, values) }

// Zero creates a series at zero, so that a query sees its first rise.
func (c Counter) Zero(values ...string) { c.metric.record(c.metric.tenantOf(values), 0, values) }

// A Histogram holds durations.
type Histogram struct{ metric *builtIn }

// Histogram declares a histogram. Its bounds are in seconds.
func (r *Registry) Histogram(name, help string, buckets []float64, labels ...string) Histogram {
	return Histogram{r.declare(Definition{Name: name, Help: help, Kind: KindHistogram, Buckets: buckets}, labels)}
}

// Observe records a duration.
func (h Histogram) Observe(d time.Duration, values ...string) {
	h.metric.record(h.metric.tenantOf(values), max(d, 0).Seconds(), values)
}

// A Gauge gets its values when metrics are collected, from the functions given to [Registry.Report].
type Gauge struct{ metric *builtIn }

// Gauge declares a gauge.
func (r *Registry) Gauge(name, help string, labels ...string) Gauge {
	return Gauge{r.declare(Definition{Name: name, Help: help, Kind: KindGauge}, labels)}
}

// A builtIn is a metric that the process declares: an SDK instrument behind a limit on its series.
//
// An instrument cannot be reset or given other buckets. So each metric has a provider of its own,
// and a new modifier replaces that provider without disturbing any other metric.
type builtIn struct {
	labels []string

	// mu guards the fields below. The schema changes under the registry's lock too, so either lock is enough to read it.
	mu sync.Mutex
	schema
	// series holds the series that the limit has admitted. A gauge gets a new set from each [Reading].
	series seriesSet
	// reader is nil until the metric is first used.
	reader    *sdk.ManualReader
	counter   metric.Float64Counter
	histogram metric.Float64Histogram
}

func (r *Registry) declare(d Definition, labels []string) *builtIn {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.addBuiltIn(d, labels)
}

func (r *Registry) addBuiltIn(d Definition, labels []string) *builtIn {
	b := &builtIn{schema: schema{d, r.settings.Modifiers[d.Name]}, labels: labels}
	put(&r.builtIns, d.Name, b)
	return b
}

func (b *builtIn) configure(m Modifier) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.setModifier(m) {
		b.series, b.reader = seriesSet{}, nil
	}
}

// ensureInstrument creates the provider and the instrument on first use.
func (b *builtIn) ensureInstrument() {
	if b.reader != nil {
		return
	}
	b.reader = sdk.NewManualReader()
	buckets := sdk.Stream{Aggregation: sdk.AggregationExplicitBucketHistogram{Boundaries: b.buckets(), NoMinMax: true}}
	meter := sdk.NewMeterProvider(
		sdk.WithReader(b.reader),
		sdk.WithView(sdk.NewView(sdk.Instrument{Kind: sdk.InstrumentKindHistogram}, buckets)),
		sdk.WithExemplarFilter(exemplar.AlwaysOffFilter),
		// The SDK's limit is first come, first served, so one namespace could use it up. seriesSet stands in for it.
		sdk.WithCardinalityLimit(0),
	).Meter(scopeName)

	// The errors can only say that the SDK dislikes the name, and it returns a working instrument all the same.
	switch b.Kind {
	case KindCounter:
		b.counter, _ = meter.Float64Counter(b.Name)
	case KindHistogram:
		b.histogram, _ = meter.Float64Histogram(b.Name)
	case KindGauge:
		_, _ = meter.Float64ObservableGauge(b.Name, metric.WithFloat64Callback(b.observe))
	}
}

func (b *builtIn) record(tenant string, value float64, values []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.modifier.Disabled {
		return
	}
	b.ensureInstrument()
	s := b.series.find(b, tenant, values)
	if b.Kind == KindCounter {
		b.counter.Add(context.Background(), value, s.addOptions...)
	} else {
		b.histogram.Record(context.Background(), value, s.recordOptions...)
	}
}

// observe is a gauge's callback. The SDK calls it from within collect.
func (b *builtIn) observe(_ context.Context, observer metric.Float64Observer) error {
	for _, e := range b.series.byKey {
		observer.Observe(e.item.value, metric.WithAttributeSet(e.item.attributes))
	}
	return nil
}

// collect returns the instrument's cumulative data, or nil if it has no series.
func (b *builtIn) collect(reading Reading) metricdata.Aggregation {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.Kind == KindGauge {
		b.series = reading.gauges[b]
	}
	if len(b.series.byKey) == 0 {
		return nil
	}
	b.ensureInstrument()
	var collected metricdata.ResourceMetrics
	_ = b.reader.Collect(context.Background(), &collected) // It fails only after a shutdown, or with its context.
	return collected.ScopeMetrics[0].Metrics[0].Data
}

func (b *builtIn) withoutEvicted(data metricdata.Aggregation) metricdata.Aggregation {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.series.withoutEvicted(data)
}
