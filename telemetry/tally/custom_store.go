package tally

import (
	"maps"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// The weight of a name or a series is the number of bytes that it adds to a scrape, or its minimum if that is more.
const (
	// MaxCustomSeries limits the series of all custom metrics together. Fewer fit if they are large.
	MaxCustomSeries = 10_000
	minSeriesWeight = 1600
	maxSeriesWeight = MaxCustomSeries * minSeriesWeight

	minNameWeight = 400
	maxNameWeight = 10_000 * minNameWeight
)

// customStore holds the metrics that tenants define. Tenants share a metric or a series where they agree on it,
// and it is kept until the last of them has lost it.
type customStore struct {
	// families holds, for each name and oldest first, one family for each kind and list of buckets.
	families map[string][]*family
	// names says which family each tenant means by a name.
	names   shares[nameKey, *family]
	lasting seriesStore
}

// A family is one custom metric.
type family struct {
	schema
	tenants int
}

type nameKey struct{ tenant, name string }

// addName gives a tenant an existing family that matches the schema, or else a new one.
func (c *customStore) addName(tenant string, s schema) *family {
	weight := max(minNameWeight, 2*len(s.Name)+len(s.Help)+8*len(s.Buckets))
	for c.names.total+weight > maxNameWeight {
		c.dropName(c.names.nextToEvict())
	}
	f, matches := &family{schema: s}, func(other *family) bool { return other.Kind == s.Kind && slices.Equal(other.Buckets, s.Buckets) }
	if i := slices.IndexFunc(c.families[s.Name], matches); i >= 0 {
		f = c.families[s.Name][i]
	} else {
		put(&c.families, s.Name, append(c.families[s.Name], f))
	}
	f.tenants++
	c.names.add(tenant, weight, nameKey{tenant, f.Name}, f)
	return f
}

func (c *customStore) dropName(e *entry[nameKey, *family]) {
	f := e.item
	for key := range c.lasting.series[f] {
		c.lasting.drop(useKey{e.tenant, f, key})
	}
	c.names.remove(e)
	f.tenants--
	c.families[f.Name] = slices.DeleteFunc(c.families[f.Name], func(other *family) bool { return other.tenants == 0 })
	if len(c.families[f.Name]) == 0 {
		delete(c.families, f.Name)
	}
}

// configure drops the series of each family whose modifier changes.
func (c *customStore) configure(modifiers map[string]Modifier) {
	changed := map[*family]bool{}
	for _, f := range slices.Concat(slices.Collect(maps.Values(c.families))...) {
		changed[f] = f.setModifier(modifiers[f.Name])
	}
	for use := range c.lasting.uses.byKey {
		if changed[use.family] {
			c.lasting.drop(use)
		}
	}
}

// collect returns every family's cumulative data. A series in shown hides the lasting one of the same key.
func (c *customStore) collect(shown *seriesStore, now time.Time) (all []metricdata.Metrics) {
	for _, f := range slices.Concat(slices.Collect(maps.Values(c.families))...) {
		series := map[string]*customSeries{}
		maps.Copy(series, c.lasting.series[f])
		maps.Copy(series, shown.series[f])
		if len(series) > 0 {
			all = append(all, metricdata.Metrics{Name: f.Name, Description: f.Help, Data: f.data(series, now)})
		}
	}
	return all
}

func (f *family) data(series map[string]*customSeries, now time.Time) metricdata.Aggregation {
	var points []point
	var histogramPoints []histogramPoint
	for _, s := range series {
		p := s.histogramPoint
		p.Time, p.BucketCounts = now, slices.Clone(p.BucketCounts)
		histogramPoints = append(histogramPoints, p)
		points = append(points, point{Attributes: p.Attributes, StartTime: p.StartTime, Time: now, Value: p.Sum})
	}
	switch f.Kind {
	case KindGauge:
		return gaugeData{DataPoints: points}
	case KindHistogram:
		return histogramData{DataPoints: histogramPoints, Temporality: metricdata.CumulativeTemporality}
	}
	return sumData{DataPoints: points, Temporality: metricdata.CumulativeTemporality, IsMonotonic: true}
}

// clashes reports whether another family has a series of this key that a scrape could show under the same name as f's.
func (c *customStore) clashes(f *family, key string) bool {
	rivals := slices.Clone(c.families[f.Name])
	for _, suffix := range HistogramSuffixes {
		if f.Kind == KindHistogram {
			rivals = append(rivals, c.families[f.Name+suffix]...)
		}
		for _, other := range c.families[strings.TrimSuffix(f.Name, suffix)] {
			if other.Kind == KindHistogram {
				rivals = append(rivals, other)
			}
		}
	}
	return slices.ContainsFunc(rivals, func(other *family) bool { return other != f && c.lasting.series[other][key] != nil })
}

// A seriesStore holds custom series, up to maxSeriesWeight. The zero value is empty.
type seriesStore struct {
	series map[*family]map[string]*customSeries
	// uses has an entry for each tenant that uses a series.
	uses shares[useKey, lifetime]
}

// A customSeries keeps the value of a counter or a gauge in Sum.
type customSeries struct {
	histogramPoint
	tenants int
}

type useKey struct {
	tenant string
	family *family
	key    string
}

type lifetime struct {
	changed time.Time
	// limit, unless zero, ends the use sooner than the TTL would.
	limit time.Duration
}

// use returns a series that its tenant is about to change, and adds it if it is new.
func (s *seriesStore) use(c Custom, f *family, key string, life time.Duration) *customSeries {
	use := useKey{c.tenant, f, key}
	if s.uses.byKey[use] == nil {
		weight := seriesWeight(f, key)
		for s.uses.total+weight > maxSeriesWeight {
			s.drop(s.uses.nextToEvict().key)
		}
		ofFamily := s.series[f]
		if ofFamily[key] == nil {
			put(&ofFamily, key, c.newSeries(f, key))
			put(&s.series, f, ofFamily)
		}
		ofFamily[key].tenants++
		s.uses.add(c.tenant, weight, use, lifetime{})
	}
	s.uses.byKey[use].item = lifetime{changed: time.Now(), limit: life}
	s.uses.touch(s.uses.byKey[use])
	return s.series[f][key]
}

func (c Custom) newSeries(f *family, key string) *customSeries {
	labels, values := c.labels, c.values
	if c.registry.customs.clashes(f, key) {
		labels, values = append(slices.Clip(labels), originLabel), append(slices.Clip(values), c.tenant)
	}
	p := histogramPoint{Attributes: f.attributes(labels, values), StartTime: time.Now()}
	if f.Kind == KindHistogram {
		p.Bounds, p.BucketCounts = f.buckets(), make([]uint64, len(f.buckets())+1)
	}
	return &customSeries{histogramPoint: p}
}

func seriesWeight(f *family, key string) int {
	escapes := strings.Count(key, `"`) + strings.Count(key, `\`) + strings.Count(key, "\n")
	line := len(f.Name) + len(key) + escapes + len(`_bucket{le=""} 0.123456789`)
	if f.Kind == KindHistogram {
		line *= len(f.buckets()) + len(HistogramSuffixes)
	}
	return max(minSeriesWeight, line)
}

// drop ends a tenant's use of a series, if there is one.
func (s *seriesStore) drop(use useKey) {
	e, ofFamily := s.uses.byKey[use], s.series[use.family]
	if e == nil {
		return
	}
	s.uses.remove(e)
	ofFamily[use.key].tenants--
	if ofFamily[use.key].tenants == 0 {
		delete(ofFamily, use.key)
	}
	if len(ofFamily) == 0 {
		delete(s.series, use.family)
	}
}

// expire drops the series that have outlived their own limit, or the TTL unless that is zero.
func (s *seriesStore) expire(now time.Time, ttl time.Duration) {
	for use, e := range s.uses.byKey {
		age := now.Sub(e.item.changed)
		if e.item.limit > 0 && age > e.item.limit || ttl > 0 && age > ttl {
			s.drop(use)
		}
	}
}
