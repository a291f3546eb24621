package tally

import (
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

const (
	// MaxSeries limits the series of one built-in metric. At the limit, a tenant's new series evicts the oldest series
	// of a tenant that has more. If no tenant has more, it is counted in one series labelled otel_metric_overflow.
	MaxSeries = 2000
	// maxValue is the length of the longest label value that gets a series of its own.
	maxValue = 1024

	overflow = "otel_metric_overflow"
	// tenantLabel names a series' tenant, unless the caller does.
	tenantLabel = "namespace"
)

// A seriesSet decides which series a built-in metric has. The zero value is empty.
//
// The SDK cannot forget a series, so an evicted one is only left out of each collection. The memory that this wastes is
// bounded: each eviction evens out the tenants' shares, so there can be about MaxSeries × ln(MaxSeries) of them at most.
type seriesSet struct {
	shares[string, *builtInSeries]
	evicted map[attribute.Distinct]bool
}

type builtInSeries struct {
	attributes attribute.Set
	// The options hold the attributes as the instruments take them. They are made once, so that recording does not allocate.
	addOptions    []metric.AddOption
	recordOptions []metric.RecordOption
	// value is what a Reading has gathered for a gauge.
	value float64
}

func (b *builtIn) tenantOf(values []string) string {
	if i := slices.Index(b.labels, tenantLabel); i >= 0 {
		return values[i]
	}
	return ""
}

// find returns the series in which a sample is counted: its own, which is added if it is new, or else the overflow series.
func (set *seriesSet) find(b *builtIn, tenant string, values []string) *builtInSeries {
	key := b.appendKey(make([]byte, 0, 192), b.labels, values)
	if e := set.byKey[string(key)]; e != nil {
		return e.item
	}
	tooLong := slices.ContainsFunc(values, func(value string) bool { return len(value) > maxValue })
	if tooLong || !set.makeRoom(b, tenant) {
		return set.overflow(b)
	}
	s := newBuiltInSeries(b.attributes(b.labels, values))
	set.add(strings.Clone(tenant), 1, string(key), s)
	delete(set.evicted, s.attributes.Equivalent())
	return s
}

func newBuiltInSeries(attributes attribute.Set) *builtInSeries {
	option := metric.WithAttributeSet(attributes)
	return &builtInSeries{attributes: attributes, addOptions: []metric.AddOption{option}, recordOptions: []metric.RecordOption{option}}
}

// makeRoom reports whether the tenant may have one more series, and evicts another tenant's if it must.
func (set *seriesSet) makeRoom(b *builtIn, tenant string) bool {
	if set.total < MaxSeries {
		return true
	}
	other := set.nextToEvict()
	if set.weightOf(other.tenant) <= set.weightOf(tenant)+1 {
		return false
	}
	// Only a gauge's value moves to the overflow series. A counter's total would show there as a rise that never happened.
	if b.Kind == KindGauge {
		set.overflow(b).value += other.item.value
	}
	set.remove(other)
	put(&set.evicted, other.item.attributes.Equivalent(), true)
	return true
}

// overflow returns the overflow series. It is its own tenant and has no weight, so it is never evicted.
func (set *seriesSet) overflow(b *builtIn) *builtInSeries {
	if set.byKey[overflow] == nil {
		set.add(overflow, 0, overflow, newBuiltInSeries(b.attributes([]string{overflow}, []string{"true"})))
	}
	return set.byKey[overflow].item
}

func (set *seriesSet) withoutEvicted(data metricdata.Aggregation) metricdata.Aggregation {
	switch data := data.(type) {
	case sumData:
		data.DataPoints = slices.DeleteFunc(data.DataPoints, func(p point) bool { return set.evicted[p.Attributes.Equivalent()] })
		return data
	case histogramData:
		data.DataPoints = slices.DeleteFunc(data.DataPoints, func(p histogramPoint) bool { return set.evicted[p.Attributes.Equivalent()] })
		return data
	}
	return data
}
