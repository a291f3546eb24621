package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Metrics are the custom metrics of a workflow or a template.
type Metrics struct {
	Prometheus []Metric `json:"prometheus"`
}

// Metric is recorded when its workflow or node ends. If it sets several of Gauge, Histogram and Counter, the first
// counts.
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

// Gauge keeps a value. If Realtime is set, the value is a duration, and is exported while it grows.
type Gauge struct {
	Value     string         `json:"value"`
	Realtime  *bool          `json:"realtime,omitempty"`
	Operation GaugeOperation `json:"operation,omitempty"`
}

// GaugeOperation says what a value does to a gauge. Any operation but the two below sets the gauge to the value.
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

// IsRealtime reports whether the metric is exported while its workflow or node runs.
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

// Check refuses what Argo's validation refuses. It skips each name for which unknownYet is true, such as one with a
// tag.
func (m *Metric) Check(unknownYet func(name string) bool) error {
	if !unknownYet(m.Name) && !validMetricName.MatchString(m.Name) {
		return errors.New("its name is invalid. Metric names must contain alphanumeric characters, '_' or ':'")
	}
	for _, label := range m.Labels {
		if !unknownYet(label.Key) && !validLabelKey.MatchString(label.Key) {
			return fmt.Errorf("metric label '%.64s' is invalid: keys may only contain alphanumeric characters or '_'", label.Key)
		}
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
	name = strings.TrimSpace(name)
	if !opened || !closed || name != "duration" && name != "workflow.duration" {
		return "", errors.New("real time metrics can only be used with {{duration}} and {{workflow.duration}}")
	}
	return name, nil
}

// ErrNoMetricType is the error of a metric with no type. As in Argo, it arises only when the metric is to be recorded.
var ErrNoMetricType = errors.New("it has no gauge, histogram or counter")
