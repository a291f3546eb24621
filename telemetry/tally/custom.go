package tally

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Limits on one metric or series that a user defines.
const (
	maxName    = 255
	maxHelp    = 1024
	maxBuckets = 100
	maxLabels  = 32
	// maxLabelBytes bounds the names and values of one series' labels together.
	maxLabelBytes = 2048
)

// originLabel names a series' tenant. A series gets it when another tenant's series has the same name and labels,
// but a different kind or different buckets, so that the two cannot be added up.
const originLabel = "oarlock_namespace"

// HistogramSuffixes are the endings of the names of a histogram's series in Prometheus.
var HistogramSuffixes = [...]string{"_bucket", "_sum", "_count"}

// A Custom is one series of a metric that a user has defined.
type Custom struct {
	registry       *Registry
	tenant         string
	definition     Definition
	labels, values []string
}

// Custom is CustomFor where there is only one tenant.
func (r *Registry) Custom(d Definition, labels map[string]string) (Custom, error) {
	return r.CustomFor("", d, labels)
}

// CustomFor returns a tenant's series, and defines its metric if that is new. The caller must have checked that the
// names are valid in Prometheus; CustomFor refuses anything else that would make a scrape fail.
//
// A tenant's first definition of a name is the one that counts, and another tenant's definition never makes the call fail.
// Tenants whose metrics agree in name, kind and buckets share their series.
func (r *Registry) CustomFor(tenant string, d Definition, labels map[string]string) (Custom, error) {
	c := Custom{registry: r, tenant: tenant, labels: slices.Sorted(maps.Keys(labels))}
	size := 0
	for _, label := range c.labels {
		if strings.HasPrefix(label, "__") || label == "le" && (d.Kind == KindHistogram || strings.HasSuffix(d.Name, "_bucket")) {
			return c, fmt.Errorf("Prometheus keeps the label %.64s for itself", label) //nolint:staticcheck // It is a name.
		}
		if label == originLabel {
			return c, errors.New("the controller keeps the label " + originLabel + " for itself")
		}
		c.values = append(c.values, strings.ToValidUTF8(labels[label], "\uFFFD"))
		size += len(label) + len(labels[label])
	}
	if len(labels) > maxLabels || size > maxLabelBytes {
		return c, fmt.Errorf("a series may have %d labels, of %d bytes in all", maxLabels, maxLabelBytes)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f, err := r.define(tenant, d)
	if err == nil {
		c.definition = f.Definition
	}
	return c, err
}

// Declares reports whether the process has a built-in metric of this name.
func (r *Registry) Declares(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.builtIns[name] != nil
}

// define returns the tenant's metric of the definition's name, and adds it if it is new.
func (r *Registry) define(tenant string, d Definition) (*family, error) {
	if e := r.customs.names.byKey[nameKey{tenant, d.Name}]; e != nil {
		if e.item.Kind != d.Kind {
			return nil, fmt.Errorf("it is already a %s, and cannot be a %s too", e.item.Kind, d.Kind)
		}
		r.customs.names.touch(e)
		return e.item, nil
	}
	switch {
	case r.builtIns[d.Name] != nil:
		return nil, errors.New("the controller has a metric of that name")
	case len(d.Name) > maxName:
		return nil, fmt.Errorf("its name is longer than %d characters", maxName)
	case len(d.Buckets) > maxBuckets:
		return nil, fmt.Errorf("it has more than %d buckets", maxBuckets)
	}
	for _, suffix := range HistogramSuffixes {
		if _, exists := r.kindOf(tenant, d.Name+suffix); exists && d.Kind == KindHistogram {
			return nil, errClash(d.Name + suffix)
		}
		stem := strings.TrimSuffix(d.Name, suffix)
		if kind, _ := r.kindOf(tenant, stem); kind == KindHistogram {
			return nil, errClash(stem)
		}
	}
	d.Name, d.Help = strings.Clone(d.Name), strings.Clone(strings.ToValidUTF8(d.Help[:min(len(d.Help), maxHelp)], ""))
	d.Buckets = slices.Compact(slices.Sorted(slices.Values(d.Buckets)))
	return r.customs.addName(strings.Clone(tenant), schema{d, r.settings.Modifiers[d.Name]}), nil
}

// kindOf looks a name up among the tenant's metrics and the built-in ones.
func (r *Registry) kindOf(tenant, name string) (kind Kind, exists bool) {
	if e := r.customs.names.byKey[nameKey{tenant, name}]; e != nil {
		return e.item.Kind, true
	}
	if b := r.builtIns[name]; b != nil {
		return b.Kind, true
	}
	return "", false
}

func errClash(name string) error { return fmt.Errorf("its series would clash with those of %s", name) }

// Add adds the value to a counter or a gauge, or records it in a histogram.
func (c Custom) Add(value float64) {
	c.edit(func(f *family, key string) {
		s := c.registry.customs.lasting.use(c, f, key, 0)
		s.Sum += value
		if f.Kind == KindHistogram {
			bucket, _ := slices.BinarySearch(s.Bounds, value)
			s.BucketCounts[bucket]++
			s.Count++
		}
	})
}

// Set gives a gauge its value. Unless life is zero, the series is dropped after that long.
func (c Custom) Set(value float64, life time.Duration) {
	c.edit(func(f *family, key string) { c.registry.customs.lasting.use(c, f, key, life).Sum = value })
}

// Show gives a gauge a value for one collection, which hides any value from Set. Of several values, the greatest is shown.
func (c Custom) Show(r Reading, value float64) {
	c.edit(func(f *family, key string) {
		s := r.shown.series[f][key]
		if s == nil {
			s = r.shown.use(c, f, key, 0)
		}
		s.Sum = max(s.Sum, value)
	})
}

// edit calls change with the series' metric and key, unless the metric is disabled.
// If the metric has been evicted since CustomFor, it is defined again.
func (c Custom) edit(change func(f *family, key string)) {
	c.registry.mu.Lock()
	defer c.registry.mu.Unlock()
	if f, err := c.registry.define(c.tenant, c.definition); err == nil && !f.modifier.Disabled {
		change(f, string(f.appendKey(nil, c.labels, c.values)))
	}
}
