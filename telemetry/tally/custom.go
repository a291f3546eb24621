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

// originLabel names a series' tenant. A series gets it when another tenant's series has the same name and labels, but a
// different kind or different buckets, so that the two cannot be added up.
const originLabel = "oarlock_namespace"

// HistogramSuffixes make the names of a histogram's series in Prometheus.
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

// CustomFor returns a tenant's series, and defines its metric if that is new. The caller must have checked that the names
// are valid in Prometheus; CustomFor refuses anything else that would make a scrape fail.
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
	n, err := r.define(tenant, d)
	if err == nil {
		c.definition = n.family.Definition
	}
	return c, err
}

// Declares reports whether the process has a metric of its own by this name.
func (r *Registry) Declares(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.families[name] != nil
}

// define returns a tenant's metric of the definition's name, which it adds if need be.
func (r *Registry) define(tenant string, d Definition) (*customName, error) {
	own := func(name string) *family {
		if n := r.customs.names[nameKey{tenant, name}]; n != nil {
			return n.family
		}
		return r.families[name]
	}
	switch n := r.customs.names[nameKey{tenant, d.Name}]; {
	case n != nil && n.family.Kind == d.Kind:
		r.customs.nameShares.touch(n.held)
		return n, nil
	case n != nil:
		return nil, fmt.Errorf("it is already a %s, and cannot be a %s too", n.family.Kind, d.Kind)
	case r.families[d.Name] != nil:
		return nil, errors.New("the controller has a metric of that name")
	case len(d.Name) > maxName:
		return nil, fmt.Errorf("its name is longer than %d characters", maxName)
	case len(d.Buckets) > maxBuckets:
		return nil, fmt.Errorf("it has more than %d buckets", maxBuckets)
	}
	for _, suffix := range HistogramSuffixes {
		if other := own(d.Name + suffix); other != nil && d.Kind == KindHistogram {
			return nil, errClash(other)
		}
		if other := own(strings.TrimSuffix(d.Name, suffix)); other != nil && other.Kind == KindHistogram {
			return nil, errClash(other)
		}
	}
	d.Name, d.Help = strings.Clone(d.Name), strings.Clone(strings.ToValidUTF8(d.Help[:min(len(d.Help), maxHelp)], ""))
	d.Buckets = slices.Compact(slices.Sorted(slices.Values(d.Buckets)))
	return r.customs.addName(strings.Clone(tenant), r.newFamily(d, nil)), nil
}

func errClash(other *family) error {
	return fmt.Errorf("its series would clash with those of %s", other.Name)
}

// Add adds to a counter or a gauge, or has a histogram observe the value.
func (c Custom) Add(value float64) {
	c.edit(func(n *customName, key string) { n.family.count(c.registry.customs.use(n, key, c, 0), value) })
}

// Set gives a gauge its value. Unless life is zero, the series is dropped after that long.
func (c Custom) Set(value float64, life time.Duration) {
	c.edit(func(n *customName, key string) { c.registry.customs.use(n, key, c, life).value = value })
}

// Show gives a gauge a value for one collection, which hides any value from Set. Of several values, the greatest is shown.
func (c Custom) Show(r Reading, value float64) {
	c.edit(func(n *customName, key string) {
		s := r.shown.find(&c.registry.customs, n.family, key, c)
		s.value = max(s.value, value)
	})
}

// edit calls change unless the metric is disabled. If the metric has been evicted since CustomFor, it is defined again.
func (c Custom) edit(change func(n *customName, key string)) {
	c.registry.mu.Lock()
	defer c.registry.mu.Unlock()
	if n, err := c.registry.define(c.tenant, c.definition); err == nil && !n.family.modifier.Disabled {
		change(n, string(n.family.appendKey(nil, c.labels, c.values)))
	}
}
