package tally

import (
	"container/list"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Limits on what users define.
const (
	// MaxCustomSeries bounds the series of all custom metrics together. The one that changed longest ago makes room.
	MaxCustomSeries = 10_000
	// maxCustomMetrics bounds their names, which are kept for good.
	maxCustomMetrics = 1000
	maxName          = 255
	maxHelp          = 1024
	maxBuckets       = 100
	maxLabels        = 32
	// maxLabelBytes bounds the names and values of one series' labels together.
	maxLabelBytes = 2048
)

// histogramSuffixes make the names of a histogram's series in Prometheus.
var histogramSuffixes = []string{"_bucket", "_sum", "_count"}

// A Custom is one series of a metric that a user has defined.
type Custom struct {
	family         *family
	labels, values []string
}

// customSeries is an element of Registry.recent.
type customSeries struct {
	family  *family
	key     string
	changed time.Time
	// life, unless zero, ends it sooner than the TTL would.
	life time.Duration
}

// Custom names a series, and defines its metric if that is new. The first definition's help and
// buckets stand. It refuses whatever would spoil a scrape, given names that are valid in Prometheus.
func (r *Registry) Custom(d Definition, labels map[string]string) (Custom, error) {
	c := Custom{labels: slices.Sorted(maps.Keys(labels))}
	size := 0
	for _, label := range c.labels {
		if strings.HasPrefix(label, "__") || label == "le" && d.Kind == KindHistogram {
			return c, fmt.Errorf("Prometheus keeps the label %.64s for itself", label) //nolint:staticcheck // It is a name.
		}
		c.values = append(c.values, strings.ToValidUTF8(labels[label], "\uFFFD"))
		size += len(label) + len(labels[label])
	}
	if len(labels) > maxLabels || size > maxLabelBytes {
		return c, fmt.Errorf("a series may have %d labels, of %d bytes in all", maxLabels, maxLabelBytes)
	}
	var err error
	c.family, err = r.define(d)
	return c, err
}

func (r *Registry) define(d Definition) (*family, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch f := r.families[d.Name]; {
	case f != nil && f.custom && f.Kind == d.Kind:
		return f, nil
	case f != nil && f.custom:
		return nil, fmt.Errorf("it is already a %s, and cannot be a %s too", f.Kind, d.Kind)
	case f != nil:
		return nil, errors.New("the controller has a metric of that name")
	case len(d.Name) > maxName:
		return nil, fmt.Errorf("its name is longer than %d characters", maxName)
	case len(d.Buckets) > maxBuckets:
		return nil, fmt.Errorf("it has more than %d buckets", maxBuckets)
	case r.customs == maxCustomMetrics:
		return nil, fmt.Errorf("the replica has %d custom metrics, which is the limit", maxCustomMetrics)
	}
	if other := r.clash(d); other != nil {
		return nil, fmt.Errorf("its series would clash with those of %s", other.Name)
	}
	d.Name, d.Help = strings.Clone(d.Name), strings.Clone(strings.ToValidUTF8(d.Help[:min(len(d.Help), maxHelp)], ""))
	d.Buckets = slices.Compact(slices.Sorted(slices.Values(d.Buckets)))
	f := r.add(d, nil)
	f.custom = true
	r.customs++
	return f, nil
}

func (r *Registry) clash(d Definition) *family {
	for _, suffix := range histogramSuffixes {
		if other := r.families[d.Name+suffix]; other != nil && d.Kind == KindHistogram {
			return other
		}
		if other := r.families[strings.TrimSuffix(d.Name, suffix)]; other != nil && other.Kind == KindHistogram {
			return other
		}
	}
	return nil
}

// Add adds to a counter or a gauge, or has a histogram observe the value.
func (c Custom) Add(value float64) { c.edit(0, func(s *series) { c.family.count(s, value) }) }

// Set gives a gauge its value. Unless life is zero, the series is dropped after that long.
func (c Custom) Set(value float64, life time.Duration) {
	c.edit(life, func(s *series) { s.value = value })
}

// Show gives a gauge a value for one collection, in place of any that was Set. The greatest stands.
func (c Custom) Show(r Reading, value float64) { r.raise(c.family, value, c.labels, c.values) }

func (c Custom) edit(life time.Duration, change func(*series)) {
	f, r := c.family, c.family.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if f.modifier.Disabled {
		return
	}
	key := string(f.appendKey(nil, c.labels, c.values))
	s := f.series[key]
	if s == nil {
		if r.recent.Len() == MaxCustomSeries {
			r.drop(r.recent.Back())
		}
		s = f.newSeries(c.labels, c.values)
		f.series[key], s.place = s, r.recent.PushFront(&customSeries{family: f, key: key})
	}
	r.recent.MoveToFront(s.place)
	entry := s.place.Value.(*customSeries)
	entry.changed, entry.life = time.Now(), life
	change(s)
}

func (r *Registry) drop(place *list.Element) {
	entry := r.recent.Remove(place).(*customSeries)
	delete(entry.family.series, entry.key)
}

func (r *Registry) dropCustom(unwanted func(*customSeries) bool) {
	for place := r.recent.Front(); place != nil; {
		next := place.Next()
		if unwanted(place.Value.(*customSeries)) {
			r.drop(place)
		}
		place = next
	}
}

func (r *Registry) expire(now time.Time) {
	r.dropCustom(func(c *customSeries) bool {
		age := now.Sub(c.changed)
		return c.life > 0 && age > c.life || r.settings.TTL > 0 && age > r.settings.TTL
	})
}
