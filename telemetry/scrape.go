package telemetry

import (
	"context"
	"math"
	"reflect"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"oarlock.dev/oarlock/telemetry/tally"
)

// scrapeCollector gives a registry's metrics to Prometheus. OpenTelemetry's own exporter will not do: it remembers
// every name for good, and drops a metric whose type is not the first that it saw under that name.
type scrapeCollector struct{ registry *tally.Registry }

// Describe says nothing, as the names change.
func (scrapeCollector) Describe(chan<- *prometheus.Desc) {}

func (c scrapeCollector) Collect(out chan<- prometheus.Metric) {
	scopes, _ := tally.Producer{Registry: c.registry}.Produce(context.Background()) // It cannot fail.
	p := page{out: out, untyped: contestedNames(scopes[0].Metrics), help: map[string]string{}}
	for _, m := range scopes[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Gauge[float64]:
			p.addPoints(m, prometheus.GaugeValue, data.DataPoints)
		case metricdata.Sum[float64]:
			p.addPoints(m, prometheus.CounterValue, data.DataPoints)
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				p.addHistogram(m, point)
			}
		}
	}
}

// contestedNames returns the names that are used by metrics of different types, including the names of a histogram's series.
// A page can give a name only one type, so these are served as untyped. That makes no difference to a query.
func contestedNames(all []metricdata.Metrics) map[string]bool {
	contested, types := map[string]bool{}, map[string]reflect.Type{}
	for _, m := range all {
		kind := reflect.TypeOf(m.Data)
		if other, seen := types[m.Name]; seen && other != kind {
			contested[m.Name] = true
		}
		types[m.Name] = kind
	}
	for _, m := range all {
		if _, isHistogram := m.Data.(metricdata.Histogram[float64]); !isHistogram {
			continue
		}
		for _, suffix := range tally.HistogramSuffixes {
			if types[m.Name+suffix] != nil {
				contested[m.Name], contested[m.Name+suffix] = true, true
			}
		}
	}
	return contested
}

// page is one scrape.
type page struct {
	out     chan<- prometheus.Metric
	untyped map[string]bool
	// help holds the first help text of each name, which stands for all its series.
	help map[string]string
}

func (p page) describe(name, help string, labels []attribute.KeyValue) *prometheus.Desc {
	if _, seen := p.help[name]; !seen {
		p.help[name] = help
	}
	constant := make(prometheus.Labels, len(labels))
	for _, label := range labels {
		constant[string(label.Key)] = label.Value.AsString()
	}
	return prometheus.NewDesc(name, p.help[name], nil, constant)
}

func (p page) add(m prometheus.Metric, err error) {
	if err != nil {
		otel.Handle(err)
		return
	}
	p.out <- m
}

func (p page) addPoints(m metricdata.Metrics, kind prometheus.ValueType, points []metricdata.DataPoint[float64]) {
	if p.untyped[m.Name] {
		kind = prometheus.UntypedValue
	}
	for _, point := range points {
		p.add(prometheus.NewConstMetric(p.describe(m.Name, m.Description, point.Attributes.ToSlice()), kind, point.Value))
	}
}

func (p page) addHistogram(m metricdata.Metrics, point metricdata.HistogramDataPoint[float64]) {
	labels, buckets, below := point.Attributes.ToSlice(), map[float64]uint64{}, uint64(0)
	for i, bound := range point.Bounds {
		below += point.BucketCounts[i]
		buckets[bound] = below
	}
	if !p.untyped[m.Name] {
		p.add(prometheus.NewConstHistogram(p.describe(m.Name, m.Description, labels), point.Count, point.Sum, buckets))
		return
	}
	addPart := func(suffix string, value float64, more ...attribute.KeyValue) {
		p.add(prometheus.NewConstMetric(p.describe(m.Name+suffix, m.Description, append(more, labels...)), prometheus.UntypedValue, value))
	}
	buckets[math.Inf(1)] = point.Count
	for bound, count := range buckets {
		addPart("_bucket", float64(count), attribute.String("le", strconv.FormatFloat(bound, 'g', -1, 64)))
	}
	addPart("_sum", point.Sum)
	addPart("_count", float64(point.Count))
}
