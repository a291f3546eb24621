package tally

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
)

// Kind is the type of a metric.
type Kind string

// The kinds.
const (
	KindCounter   Kind = "counter"
	KindGauge     Kind = "gauge"
	KindHistogram Kind = "histogram"
)

// Settings can be changed while the process runs.
type Settings struct {
	// Modifiers are keyed by the metric's name. A metric whose modifier changes starts from zero.
	Modifiers map[string]Modifier
	// TTL, unless zero, is how long a custom series outlives its last change.
	TTL time.Duration
	// Delta has a pushing producer give only what has been counted since its last call.
	Delta bool
	// Views are keyed by the metric's name. A metric that has views is exported once for each, and in no other form.
	Views map[string][]View
}

// A View is one form in which a metric is exported.
type View struct {
	Name string
	// RenamedLabels gives new names to labels of a gauge.
	RenamedLabels map[string]string
}

// A Modifier turns a metric off, drops some of its labels, or replaces its buckets.
type Modifier struct {
	Disabled bool
	// DisabledAttributes are left out, and the series that then coincide are added up.
	DisabledAttributes []string
	HistogramBuckets   []float64
}

// A Registry holds metrics. The zero value is ready to use, and its methods may be called concurrently.
type Registry struct {
	mu       sync.Mutex
	settings Settings
	// families holds the metrics that the process declares.
	families map[string]*family
	customs  customs
	reports  map[*func(Reading)]struct{}
}

// Default is the registry that the process exports.
var Default Registry

// A family is one metric.
type family struct {
	Definition
	registry *Registry
	// labels is nil for a custom metric, each series of which has its own.
	labels   []string
	modifier Modifier
	series   *seriesSet
	// users counts the tenants that have defined a custom metric.
	users int
}

// A Definition is what all series of a metric share.
type Definition struct {
	Name, Help string
	Kind       Kind
	// Buckets are a histogram's upper bounds, in rising order.
	Buckets []float64
}

type series struct {
	attributes attribute.Set
	point
	// pushed is the point as a pushing producer last gave it.
	pushed point
	// users counts the tenants that have changed a custom series.
	users int
}

type point struct {
	since time.Time
	// value is the sum, for a histogram.
	value  float64
	counts []uint64
}

func (r *Registry) declare(d Definition, labels []string) *family {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.add(d, labels)
}

func (r *Registry) add(d Definition, labels []string) *family {
	if r.families == nil {
		r.families = map[string]*family{}
	}
	r.families[d.Name] = r.newFamily(d, labels)
	return r.families[d.Name]
}

func (r *Registry) newFamily(d Definition, labels []string) *family {
	return &family{Definition: d, registry: r, labels: labels, modifier: r.settings.Modifiers[d.Name], series: newSeriesSet()}
}

// Configure puts settings in force.
func (r *Registry) Configure(settings Settings) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settings = settings
	for _, views := range settings.Views {
		for _, view := range views {
			if r.families[view.Name] == nil {
				r.add(Definition{Name: view.Name}, nil) // It has no series, and keeps a custom metric from taking the name.
			}
		}
	}
	modified := func(f *family) bool { return !reflect.DeepEqual(settings.Modifiers[f.Name], f.modifier) }
	r.customs.dropUses(func(u *seriesUse) bool { return modified(u.name.family) })
	for _, f := range r.allFamilies() {
		if modified(f) {
			f.modifier, f.series = settings.Modifiers[f.Name], newSeriesSet()
		}
	}
}

// allFamilies lists those of one name in the order in which they were defined.
func (r *Registry) allFamilies() []*family {
	all := slices.Collect(maps.Values(r.families))
	for _, namesakes := range r.customs.families {
		all = append(all, namesakes...)
	}
	return all
}

func (f *family) buckets() []float64 {
	if len(f.modifier.HistogramBuckets) > 0 {
		return f.modifier.HistogramBuckets
	}
	return f.Buckets
}

func (f *family) keeps(label, value string) bool {
	return value != "" && !slices.Contains(f.modifier.DisabledAttributes, label)
}

// appendKey identifies a series. Its separator is in no UTF-8 text.
func (f *family) appendKey(key []byte, labels, values []string) []byte {
	for i, label := range labels {
		if f.keeps(label, values[i]) {
			key = append(append(append(append(key, label...), 0xff), values[i]...), 0xff)
		}
	}
	return key
}

func (f *family) newSeries(labels, values []string) *series {
	var pairs []attribute.KeyValue
	for i, label := range labels {
		if f.keeps(label, values[i]) {
			// The value may be a slice of a large text, which the series must not keep in memory.
			pairs = append(pairs, attribute.String(label, strings.Clone(values[i])))
		}
	}
	s := &series{attributes: attribute.NewSet(pairs...), point: point{since: time.Now()}}
	if f.Kind == KindHistogram {
		s.counts = make([]uint64, len(f.buckets())+1)
	}
	return s
}

func (f *family) record(tenant string, value float64, values []string) {
	f.registry.mu.Lock()
	defer f.registry.mu.Unlock()
	if !f.modifier.Disabled {
		f.count(f.series.find(f, tenant, values), value)
	}
}

func (f *family) count(s *series, value float64) {
	s.value += value
	if f.Kind == KindHistogram {
		bucket, _ := slices.BinarySearch(f.buckets(), value)
		s.counts[bucket]++
	}
}

// A Counter only rises.
type Counter struct{ family *family }

// Counter declares one.
func (r *Registry) Counter(name, help string, labels ...string) Counter {
	return Counter{r.declare(Definition{Name: name, Help: help, Kind: KindCounter}, labels)}
}

// Inc counts one.
func (c Counter) Inc(values ...string) { c.IncFor(c.family.tenantOf(values), values...) }

// IncFor is Inc for a series whose tenant is not the value of its label "namespace".
func (c Counter) IncFor(tenant string, values ...string) { c.family.record(tenant, 1, values) }

// Zero makes a series exist, so that a query sees its first rise.
func (c Counter) Zero(values ...string) { c.family.record(c.family.tenantOf(values), 0, values) }

// A Histogram holds durations.
type Histogram struct{ family *family }

// Histogram declares one, with its bounds in seconds.
func (r *Registry) Histogram(name, help string, buckets []float64, labels ...string) Histogram {
	return Histogram{r.declare(Definition{Name: name, Help: help, Kind: KindHistogram, Buckets: buckets}, labels)}
}

// Observe records a duration.
func (h Histogram) Observe(d time.Duration, values ...string) {
	h.family.record(h.family.tenantOf(values), max(d, 0).Seconds(), values)
}
