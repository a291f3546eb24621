package metrics

import (
	"errors"
	"time"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/telemetry/tally"
)

// finalValueTTL is how long a real-time gauge keeps its last value. If it kept it for ever, the next run's value would
// replace it on the same replica, but would be added to it when the run is on another replica.
const finalValueTTL = 5 * time.Minute

// A Custom is a sample of a metric that a workflow defines, with the series that it belongs to. It does not keep the
// metric's text, which may be long.
type Custom struct {
	// NodeID is empty for a metric of the workflow's spec.
	NodeID string

	series    tally.Custom
	value     float64
	since     time.Time
	realtime  bool
	operation spec.GaugeOperation
}

// Admit finds the series for a sample, or says why the sample is refused. It records nothing.
func Admit(namespace string, sample engine.Sample) (Custom, error) {
	m := &sample.Metric
	// OTLP drops the prefix from the name, so the name must be free without it too.
	if tally.Default.Declares(m.Name) {
		return Custom{}, errors.New("the controller has a metric of that name")
	}
	c := Custom{NodeID: sample.NodeID, value: sample.Value, since: sample.Since, realtime: m.IsRealtime(), operation: spec.GaugeAdd}
	d := tally.Definition{Name: argo + m.Name, Help: m.Help, Kind: tally.KindCounter}
	switch {
	case m.Gauge != nil:
		d.Kind, c.operation = tally.KindGauge, m.Gauge.Operation
	case m.Histogram != nil:
		d.Kind = tally.KindHistogram
		for _, bound := range m.Histogram.Buckets {
			value, err := bound.Float64()
			if err != nil {
				return Custom{}, err
			}
			d.Buckets = append(d.Buckets, value)
		}
	}
	labels := make(map[string]string, len(m.Labels))
	for _, label := range m.Labels {
		labels[label.Key] = label.Value
	}
	var err error
	c.series, err = tally.Default.CustomFor(namespace, d, labels)
	return c, err
}

// Record counts the sample of something that has ended.
func (c Custom) Record() {
	switch {
	case c.realtime:
		c.series.Set(c.value, finalValueTTL)
	case c.operation == spec.GaugeAdd:
		c.series.Add(c.value)
	case c.operation == spec.GaugeSub:
		c.series.Add(-c.value)
	default:
		c.series.Set(c.value, 0)
	}
}

// Show gives a real-time gauge its current value, for a workflow or node that is still running.
func (c Custom) Show(r Reading, now time.Time) { c.series.Show(r, now.Sub(c.since).Seconds()) }
