package metrics

import (
	"time"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/spec"
	"oarlock.dev/oarlock/telemetry/tally"
)

// finalLife is how long a real-time gauge shows its last value. For ever, it would hide behind
// the next run's on one replica and add to it on the others.
const finalLife = 5 * time.Minute

// A Custom is a workflow's own sample, with the series that it belongs to.
type Custom struct {
	engine.Sample
	series tally.Custom
}

// Admit finds a sample its series, or says why it can have none. It records nothing.
func Admit(sample engine.Sample) (Custom, error) {
	m := &sample.Metric
	d := tally.Definition{Name: argo + m.Name, Help: m.Help, Kind: tally.KindCounter}
	switch {
	case m.Gauge != nil:
		d.Kind = tally.KindGauge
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
	series, err := tally.Default.Custom(d, labels)
	return Custom{sample, series}, err
}

// Record counts the sample of something that has ended.
func (c Custom) Record() {
	switch g := c.Metric.Gauge; {
	case c.Metric.IsRealtime():
		c.series.Set(c.Value, finalLife)
	case g == nil || g.Operation == spec.GaugeAdd:
		c.series.Add(c.Value)
	case g.Operation == spec.GaugeSub:
		c.series.Add(-c.Value)
	default:
		c.series.Set(c.Value, 0)
	}
}

// Show reads the real-time gauge of something that runs.
func (c Custom) Show(r Reading, now time.Time) { c.series.Show(r, now.Sub(c.Since).Seconds()) }
