package tally

import (
	"slices"
	"strings"
)

const (
	// MaxSeries limits the series of one declared metric. At the limit, a tenant's new series evicts the oldest series of a
	// tenant that has more. If no tenant has more, it is counted in one series labelled otel_metric_overflow.
	MaxSeries = 2000
	// maxValue is the longest value of a label that gets a series of its own.
	maxValue = 1024

	overflow = "otel_metric_overflow"
	// tenantLabel names a series' tenant, unless the caller does.
	tenantLabel = "namespace"
)

// seriesSet holds the series of a declared metric.
type seriesSet struct {
	byKey map[string]*series
	keys  shares[string]
}

func newSeriesSet() *seriesSet { return &seriesSet{byKey: map[string]*series{}} }

func (f *family) tenantOf(values []string) string {
	if i := slices.Index(f.labels, tenantLabel); i >= 0 {
		return values[i]
	}
	return ""
}

// find returns a series of the family, and adds it to the set if it is new.
func (set *seriesSet) find(f *family, tenant string, values []string) *series {
	key := f.appendKey(make([]byte, 0, 192), f.labels, values)
	if s := set.byKey[string(key)]; s != nil {
		return s
	}
	if slices.ContainsFunc(values, func(value string) bool { return len(value) > maxValue }) || !set.makeRoom(f, tenant) {
		return set.overflow(f)
	}
	s, kept := f.newSeries(f.labels, values), string(key)
	set.byKey[kept] = s
	set.keys.add(strings.Clone(tenant), 1, kept)
	return s
}

func (set *seriesSet) makeRoom(f *family, tenant string) bool {
	if set.keys.total < MaxSeries {
		return true
	}
	other := set.keys.nextToGo()
	if set.keys.weightOf(other.tenant) <= set.keys.weightOf(tenant)+1 {
		return false
	}
	// Only a gauge's value moves to the overflow series. A counter's total would show there as a rise that never happened.
	if f.Kind == KindGauge {
		set.overflow(f).value += set.byKey[other.thing].value
	}
	delete(set.byKey, other.thing)
	set.keys.remove(other)
	return true
}

func (set *seriesSet) overflow(f *family) *series {
	if set.byKey[overflow] == nil {
		set.byKey[overflow] = f.newSeries([]string{overflow}, []string{"true"})
	}
	return set.byKey[overflow]
}
