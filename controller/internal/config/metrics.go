package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	"sigs.k8s.io/yaml"
)

// Metrics is Argo's metricsConfig.
type Metrics struct {
	// Enabled, Secure, Port and Path shape Argo's endpoint.
	Enabled bool   `json:"enabled"`
	Secure  bool   `json:"secure"`
	Port    int    `json:"port"`
	Path    string `json:"path"`

	// TTL, unless zero, is how long a series of a workflow's own metric outlives its last change.
	TTL         Duration                  `json:"metricsTTL"`
	Modifiers   map[string]MetricModifier `json:"modifiers"`
	Temporality string                    `json:"temporality"`

	// These are accepted and have no effect. No metric here can spoil a scrape, and Argo itself ignores DisableLegacy.
	IgnoreErrors  bool `json:"ignoreErrors"`
	DisableLegacy bool `json:"disableLegacy"`
}

// Delta is the Temporality that is not the default.
const Delta = "Delta"

// MetricModifier makes one metric cheaper, or finer.
type MetricModifier struct {
	Disabled           bool      `json:"disabled"`
	DisabledAttributes []string  `json:"disabledAttributes"`
	HistogramBuckets   []float64 `json:"histogramBuckets"`
}

var defaultMetrics = Metrics{Enabled: true, Secure: true}

func (c *Config) setMetrics(value json.RawMessage) error {
	m := &c.Metrics
	err := yaml.UnmarshalStrict(value, m)
	switch {
	case err != nil:
		return err
	case m.Port < 0 || m.Port > math.MaxUint16:
		return fmt.Errorf("port is %d, and must be from 1 to %d", m.Port, math.MaxUint16)
	case m.Path != "" && m.Path[0] != '/':
		return fmt.Errorf("path is %q, and must start with /", m.Path)
	case !slices.Contains([]string{"", "Cumulative", Delta}, m.Temporality):
		return fmt.Errorf("temporality is %q, and must be Cumulative or %s", m.Temporality, Delta)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Modifiers)) {
		bounds := m.Modifiers[name].HistogramBuckets
		if !slices.IsSorted(bounds) || len(slices.Compact(slices.Clone(bounds))) < len(bounds) {
			return fmt.Errorf("modifiers.%s.histogramBuckets must rise", name)
		}
	}
	return nil
}
