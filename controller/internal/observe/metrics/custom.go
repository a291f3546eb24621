package metrics

import (
	"errors"
	"time"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/telemetry/tally"
)

// finalLife is how long a real-time gauge shows its last value. For ever, it would hide behind
// the next run's on one replica and add to it on the others.
const finalLife = 5 * time.Minute

// A Custom is a workflow's own sample, with the series that it belongs to. It keeps none of the metric's text, which may be long.
type Custom struct {
	// NodeID is empty for a metric of the workflow's spec.
	NodeID string

	series    tally.Custom
	value     float64
	since     time.Time
	realtime  bool
	operation spec.GaugeOperation
}

// Admit finds a sample its series, or says why it can have none. It records nothing.
func Admit(namespace string, sample engine.Sample) (Custom, error) {
	m := &sample.Metric
	// Over OTLP it goes without the prefix.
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
		c.series.Set(c.value, finalLife)
	case c.operation == spec.GaugeAdd:
		c.series.Add(c.value)
	case c.operation == spec.GaugeSub:
		c.series.Add(-c.value)
	default:
		c.series.Set(c.value, 0)
	}
}

// Show reads the real-time gauge of something that runs.
func (c Custom) Show(r Reading, now time.Time) { c.series.Show(r, now.Sub(c.since).Seconds()) }
