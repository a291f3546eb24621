package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Metrics are a workflow's or a template's own.
type Metrics struct {
	Prometheus []Metric `json:"prometheus"`
}

// Metric is recorded when its workflow or node ends. The first of its types that is set counts.
type Metric struct {
	Name   string        `json:"name"`
	Help   string        `json:"help"`
	Labels []MetricLabel `json:"labels,omitempty"`
	When   string        `json:"when,omitempty"`

	Gauge     *Gauge     `json:"gauge,omitempty"`
	Histogram *Histogram `json:"histogram,omitempty"`
	Counter   *Counter   `json:"counter,omitempty"`
}

// MetricLabel tells one series of a metric from the next.
type MetricLabel struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Gauge keeps a value. If it is Realtime, that is a duration, and shows while it grows.
type Gauge struct {
	Value     string         `json:"value"`
	Realtime  *bool          `json:"realtime,omitempty"`
	Operation GaugeOperation `json:"operation,omitempty"`
}

// GaugeOperation says what a value does to a gauge. Any but these sets it.
type GaugeOperation string

// The operations that build on the gauge's last value.
const (
	GaugeAdd GaugeOperation = "Add"
	GaugeSub GaugeOperation = "Sub"
)

// Histogram sorts values into buckets.
type Histogram struct {
	Value   string        `json:"value"`
	Buckets []json.Number `json:"buckets"`
}

// Counter adds values up.
type Counter struct {
	Value string `json:"value"`
}

// IsRealtime reports whether the metric shows while its workflow or node runs.
func (m *Metric) IsRealtime() bool {
	return m.Gauge != nil && m.Gauge.Realtime != nil && *m.Gauge.Realtime
}

// Value returns the metric's type and the text of its value, or nothing if it has no type.
func (m *Metric) Value() (kind, text string) {
	switch {
	case m.Gauge != nil:
		return "gauge", m.Gauge.Value
	case m.Histogram != nil:
		return "histogram", m.Histogram.Value
	case m.Counter != nil:
		return "counter", m.Counter.Value
	}
	return "", ""
}

var (
	// validMetricName allows colons, as Argo did up to 3.5.
	validMetricName = regexp.MustCompile(`^[a-zA-Z_:][a-zA-Z0-9_:]*$`)
	validLabelKey   = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)
)

// Check refuses what Argo's validation does. It lets a name pass if later says that it is not known yet.
func (m *Metric) Check(later func(name string) bool) error {
	if !later(m.Name) && !validMetricName.MatchString(m.Name) {
		return errors.New("its name is invalid. Metric names must contain alphanumeric characters, '_' or ':'")
	}
	if i := slices.IndexFunc(m.Labels, func(l MetricLabel) bool { return !later(l.Key) && !validLabelKey.MatchString(l.Key) }); i >= 0 {
		return fmt.Errorf("metric label '%.64s' is invalid: keys may only contain alphanumeric characters or '_'", m.Labels[i].Key)
	}
	switch kind, value := m.Value(); {
	case m.Help == "":
		return errors.New("it must contain a help string under 'help: ' field")
	case kind != "" && value == "":
		return fmt.Errorf("missing %s.value", kind)
	case m.IsRealtime() && strings.Contains(value, "resourcesDuration."):
		return errors.New("'resourcesDuration.*' metrics cannot be used in real-time")
	}
	return nil
}

// Clock returns the variable that a real-time gauge shows.
func (m *Metric) Clock() (string, error) {
	_, value := m.Value()
	name, opened := strings.CutPrefix(value, "{{")
	name, closed := strings.CutSuffix(name, "}}")
	if name = strings.TrimSpace(name); !opened || !closed || name != "duration" && name != "workflow.duration" {
		return "", errors.New("real time metrics can only be used with {{duration}} and {{workflow.duration}}")
	}
	return name, nil
}

// ErrNoMetricType is found only when the metric is to be recorded, as in Argo.
var ErrNoMetricType = errors.New("it has no gauge, histogram or counter")
