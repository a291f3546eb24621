package tally

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// totals holds the cumulative value of each counter's and histogram's series at one collection. Deltas are worked
// out from it, and not by the SDK, because the temporality can change while the process runs.
type totals map[totalKey]histogramPoint

// A series that starts again from zero has a new start time, and so a new key.
type totalKey struct {
	name       string
	attributes attribute.Distinct
	start      time.Time
}

func totalsOf(all []metricdata.Metrics) totals {
	t := totals{}
	for _, m := range all {
		switch data := m.Data.(type) {
		case sumData:
			for _, p := range data.DataPoints {
				t[totalKey{m.Name, p.Attributes.Equivalent(), p.StartTime}] = histogramPoint{Time: p.Time, Sum: p.Value}
			}
		case histogramData:
			for _, p := range data.DataPoints {
				p.BucketCounts = slices.Clone(p.BucketCounts)
				t[totalKey{m.Name, p.Attributes.Equivalent(), p.StartTime}] = p
			}
		}
	}
	return t
}

// subtractFrom turns cumulative data into what has been counted since the totals were taken.
func (t totals) subtractFrom(all []metricdata.Metrics) {
	for i, m := range all {
		switch data := m.Data.(type) {
		case sumData:
			for j := range data.DataPoints {
				p := &data.DataPoints[j]
				if old, ok := t[totalKey{m.Name, p.Attributes.Equivalent(), p.StartTime}]; ok {
					p.StartTime, p.Value = old.Time, p.Value-old.Sum
				}
			}
			data.Temporality = metricdata.DeltaTemporality
			all[i].Data = data
		case histogramData:
			for j := range data.DataPoints {
				p := &data.DataPoints[j]
				if old, ok := t[totalKey{m.Name, p.Attributes.Equivalent(), p.StartTime}]; ok {
					p.StartTime, p.Sum, p.Count = old.Time, p.Sum-old.Sum, p.Count-old.Count
					for bucket, count := range old.BucketCounts {
						p.BucketCounts[bucket] -= count
					}
				}
			}
			data.Temporality = metricdata.DeltaTemporality
			all[i].Data = data
		}
	}
}
