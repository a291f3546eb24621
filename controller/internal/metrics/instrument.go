package metrics

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

var meter = otel.Meter("oarlock.dev/oarlock/controller")

// labels are the names of a metric's labels.
type labels []string

func (l labels) with(values []string) metric.MeasurementOption {
	pairs := make([]attribute.KeyValue, len(l))
	for i, name := range l {
		pairs[i] = attribute.String(name, values[i])
	}
	return metric.WithAttributeSet(attribute.NewSet(pairs...))
}

// usable reports an error. The SDK returns a working instrument beside any.
func usable[T any](instrument T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}

// A Counter only rises.
type Counter struct {
	instrument metric.Float64Counter
	labels     labels
}

func counter(name, help string, labels ...string) Counter {
	return Counter{usable(meter.Float64Counter(name, metric.WithDescription(help))), labels}
}

// Inc counts one.
func (c Counter) Inc(values ...string) { c.Add(1, values...) }

// Add counts n. Adding zero makes the series exist, so that a query sees its first rise.
func (c Counter) Add(n float64, values ...string) {
	c.instrument.Add(context.Background(), n, c.labels.with(values))
}

// A Histogram holds durations.
type Histogram struct {
	instrument metric.Float64Histogram
	labels     labels
}

func histogram(name, help string, buckets []float64, labels ...string) Histogram {
	return Histogram{usable(meter.Float64Histogram(name,
		metric.WithDescription(help), metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(buckets...))), labels}
}

// Observe records a duration.
func (h Histogram) Observe(d time.Duration, values ...string) {
	h.instrument.Record(context.Background(), max(d, 0).Seconds(), h.labels.with(values))
}

// A Gauge is read when metrics are collected, through [Report].
type Gauge struct {
	instrument metric.Float64ObservableGauge
	labels     labels
}

func gauge(name, help string, labels ...string) Gauge {
	return Gauge{usable(meter.Float64ObservableGauge(name, metric.WithDescription(help))), labels}
}

// A Reading takes the gauges' values during one collection.
type Reading struct{ observer metric.Observer }

// Set gives one series its value. The last value for a series wins, so add up first.
func (r Reading) Set(g Gauge, value float64, values ...string) {
	r.observer.ObserveFloat64(g.instrument, value, g.labels.with(values))
}

// Report calls read, which sets the given gauges and must not block, at every collection until stop is called.
func Report(read func(Reading), gauges ...Gauge) (stop func()) {
	instruments := make([]metric.Observable, len(gauges))
	for i, g := range gauges {
		instruments[i] = g.instrument
	}
	registration := usable(meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		read(Reading{observer})
		return nil
	}, instruments...))
	return func() { _ = registration.Unregister() } // It cannot fail.
}
