package tally

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// A Producer gives a registry's metrics to one of OpenTelemetry's readers.
type Producer struct {
	Registry *Registry
	// TrimPrefix is taken off the names that have it.
	TrimPrefix string
	// Pushes says that every call's result goes to the same place, so that it may be a delta.
	// One producer of a registry may say so.
	Pushes bool
	// Delta asks for deltas, whatever the settings say.
	Delta bool
}

// Produce implements the SDK's metric.Producer. Custom metrics that differ in kind or buckets may have one name.
func (p Producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	r := p.Registry
	// The functions given to Report take locks under which metrics are recorded, so they are called without our lock.
	r.mu.Lock()
	reports := slices.Collect(maps.Keys(r.reports))
	r.mu.Unlock()
	reading := newReading()
	for _, read := range reports {
		(*read)(reading)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	r.customs.expire(now, r.settings.TTL)
	c := collection{now: now, pushes: p.Pushes, temporality: metricdata.CumulativeTemporality}
	if p.Pushes && (p.Delta || r.settings.Delta) {
		c.temporality = metricdata.DeltaTemporality
	}
	scope := metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: "oarlock.dev/oarlock"}}
	for _, f := range r.allFamilies() {
		name, all := f.Name, f.series.byKey
		if read := reading.of(f); read != nil {
			all = maps.Clone(all)
			maps.Copy(all, read)
		}
		if len(all) == 0 {
			continue
		}
		data, views := c.data(f, all), r.settings.Views[name]
		if views == nil {
			views = []View{{Name: name}}
		}
		for _, view := range views {
			scope.Metrics = append(scope.Metrics, metricdata.Metrics{Name: strings.TrimPrefix(view.Name, p.TrimPrefix), Description: f.Help, Data: view.relabel(data)})
		}
	}
	return []metricdata.ScopeMetrics{scope}, nil
}

func (v View) relabel(data metricdata.Aggregation) metricdata.Aggregation {
	gauge, ok := data.(metricdata.Gauge[float64])
	if !ok || len(v.RenamedLabels) == 0 {
		return data
	}
	points := slices.Clone(gauge.DataPoints)
	for i := range points {
		labels := points[i].Attributes.ToSlice()
		for j, label := range labels {
			labels[j].Key = cmp.Or(attribute.Key(v.RenamedLabels[string(label.Key)]), label.Key)
		}
		points[i].Attributes = attribute.NewSet(labels...)
	}
	return metricdata.Gauge[float64]{DataPoints: points}
}

type collection struct {
	now         time.Time
	pushes      bool
	temporality metricdata.Temporality
}

func (c collection) data(f *family, all map[string]*series) metricdata.Aggregation {
	if f.Kind == KindHistogram {
		histogram := metricdata.Histogram[float64]{Temporality: c.temporality}
		for _, s := range all {
			p := c.take(s)
			point := metricdata.HistogramDataPoint[float64]{
				Attributes: s.attributes, StartTime: p.since, Time: c.now, Sum: p.value, Bounds: f.buckets(), BucketCounts: p.counts,
			}
			for _, n := range p.counts {
				point.Count += n
			}
			histogram.DataPoints = append(histogram.DataPoints, point)
		}
		return histogram
	}
	points := make([]metricdata.DataPoint[float64], 0, len(all))
	for _, s := range all {
		p := point{value: s.value}
		if f.Kind == KindCounter {
			p = c.take(s)
		}
		points = append(points, metricdata.DataPoint[float64]{Attributes: s.attributes, StartTime: p.since, Time: c.now, Value: p.value})
	}
	if f.Kind == KindGauge {
		return metricdata.Gauge[float64]{DataPoints: points}
	}
	return metricdata.Sum[float64]{DataPoints: points, Temporality: c.temporality, IsMonotonic: true}
}

// take returns a copy of what a series has counted, in the collection's temporality.
func (c collection) take(s *series) point {
	p := point{s.since, s.value, slices.Clone(s.counts)}
	if c.temporality == metricdata.DeltaTemporality && !s.pushed.since.IsZero() {
		p.since, p.value = s.pushed.since, p.value-s.pushed.value
		for i := range p.counts {
			p.counts[i] -= s.pushed.counts[i]
		}
	}
	if c.pushes {
		s.pushed = point{c.now, s.value, slices.Clone(s.counts)}
	}
	return p
}
