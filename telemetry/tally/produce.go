package tally

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

const scopeName = "oarlock.dev/oarlock"

type (
	gaugeData      = metricdata.Gauge[float64]
	sumData        = metricdata.Sum[float64]
	histogramData  = metricdata.Histogram[float64]
	point          = metricdata.DataPoint[float64]
	histogramPoint = metricdata.HistogramDataPoint[float64]
)

// A Producer gives a registry's metrics to one of OpenTelemetry's readers.
type Producer struct {
	Registry *Registry
	// TrimPrefix is taken off the names that have it.
	TrimPrefix string
	// Pushes says that every call's result goes to the same place, so that it may be a delta.
	// At most one producer of a registry may set it.
	Pushes bool
	// Delta asks for deltas, whatever the settings say.
	Delta bool
}

// Produce implements the SDK's metric.Producer. Custom metrics that differ in kind or buckets may have the same name.
func (p Producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	r := p.Registry
	reading := r.read()

	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	r.customs.lasting.expire(now, r.settings.TTL)
	all := r.customs.collect(reading.shown, now)
	for _, b := range r.builtIns {
		if data := b.collect(reading); data != nil {
			all = append(all, metricdata.Metrics{Name: b.Name, Description: b.Help, Data: data})
		}
	}
	if p.Pushes {
		temporality := metricdata.CumulativeTemporality
		if p.Delta || r.settings.Delta {
			temporality = metricdata.DeltaTemporality
		}
		r.pushed = r.pushed.convert(all, temporality)
	}

	scope := metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: scopeName}}
	for _, m := range all {
		// This comes after the deltas, which must know an evicted series' total in case it returns.
		if b := r.builtIns[m.Name]; b != nil {
			m.Data = b.withoutEvicted(m.Data)
		}
		views := r.settings.Views[m.Name]
		if views == nil {
			views = []View{{Name: m.Name}}
		}
		for _, view := range views {
			name := strings.TrimPrefix(view.Name, p.TrimPrefix)
			scope.Metrics = append(scope.Metrics, metricdata.Metrics{Name: name, Description: m.Description, Data: view.relabel(m.Data)})
		}
	}
	return []metricdata.ScopeMetrics{scope}, nil
}

func (v View) relabel(data metricdata.Aggregation) metricdata.Aggregation {
	gauge, ok := data.(gaugeData)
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
	return gaugeData{DataPoints: points}
}
