package tally

import (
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
	// Delta makes a pushing producer give only what has been counted since its last call.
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

// A Definition is what all series of a metric share.
type Definition struct {
	Name, Help string
	Kind       Kind
	// Buckets are a histogram's upper bounds, in rising order.
	Buckets []float64
}

// A Registry holds metrics. The zero value is ready to use, and its methods may be called concurrently.
type Registry struct {
	// mu guards the fields below. Recording to a built-in counter or histogram does not take it.
	mu         sync.Mutex
	settings   Settings
	builtIns   map[string]*builtIn
	customs    customStore
	collectors []*func(Reading)
	// pushed holds each series as the pushing producer last saw it.
	pushed totals
}

// Default is the registry that the process exports.
var Default Registry

// Configure applies new settings at once.
func (r *Registry) Configure(settings Settings) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settings = settings
	for _, b := range r.builtIns {
		b.configure(settings.Modifiers[b.Name])
	}
	r.customs.configure(settings.Modifiers)
	for _, views := range settings.Views {
		for _, view := range views {
			if r.builtIns[view.Name] == nil {
				// This metric never has a series. It keeps a custom metric from taking the view's name.
				r.addBuiltIn(Definition{Name: view.Name}, nil)
			}
		}
	}
}

// A schema is a metric's definition together with its current modifier. It says what the metric's series look like.
type schema struct {
	Definition
	modifier Modifier
}

// setModifier reports whether the modifier has changed.
func (s *schema) setModifier(m Modifier) bool {
	changed := !reflect.DeepEqual(m, s.modifier)
	s.modifier = m
	return changed
}

func (s *schema) buckets() []float64 {
	if len(s.modifier.HistogramBuckets) > 0 {
		return s.modifier.HistogramBuckets
	}
	return s.Buckets
}

func (s *schema) keeps(label, value string) bool {
	return value != "" && !slices.Contains(s.modifier.DisabledAttributes, label)
}

// appendKey appends the bytes that identify a series. The separator, 0xff, occurs in no UTF-8 text.
func (s *schema) appendKey(key []byte, labels, values []string) []byte {
	for i, label := range labels {
		if s.keeps(label, values[i]) {
			key = append(append(key, label...), 0xff)
			key = append(append(key, values[i]...), 0xff)
		}
	}
	return key
}

func (s *schema) attributes(labels, values []string) attribute.Set {
	var pairs []attribute.KeyValue
	for i, label := range labels {
		if s.keeps(label, values[i]) {
			// The value may be a slice of a large text, which the series must not keep in memory.
			pairs = append(pairs, attribute.String(label, strings.Clone(values[i])))
		}
	}
	return attribute.NewSet(pairs...)
}
