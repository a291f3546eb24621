package tally

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// totals holds the cumulative value of each counter's and histogram's series at one push. Deltas are worked
// out from it, and not by the SDK, because the temporality can change while the process runs.
type totals map[totalKey]histogramPoint

// A series that starts again from zero has a new start time, and so a new key.
type totalKey struct {
	name       string
	attributes attribute.Distinct
	start      time.Time
}

// convert rewrites cumulative data, in place, to the given temporality. It returns the totals for the next push.
func (last totals) convert(all []metricdata.Metrics, to metricdata.Temporality) totals {
	next := totals{}
	convertPoint := func(name string, p histogramPoint) histogramPoint {
		key := totalKey{name, p.Attributes.Equivalent(), p.StartTime}
		next[key] = p
		if old, ok := last[key]; ok && to == metricdata.DeltaTemporality {
			p.StartTime, p.Sum, p.Count = old.Time, p.Sum-old.Sum, p.Count-old.Count
			p.BucketCounts = slices.Clone(p.BucketCounts)
			for bucket, count := range old.BucketCounts {
				p.BucketCounts[bucket] -= count
			}
		}
		return p
	}
	for i, m := range all {
		switch data := m.Data.(type) {
		case sumData:
			for j, p := range data.DataPoints {
				// A counter is converted as a histogram that has only a sum.
				sum := convertPoint(m.Name, histogramPoint{Attributes: p.Attributes, StartTime: p.StartTime, Time: p.Time, Sum: p.Value})
				data.DataPoints[j].StartTime, data.DataPoints[j].Value = sum.StartTime, sum.Sum
			}
			all[i].Data = sumData{DataPoints: data.DataPoints, Temporality: to, IsMonotonic: true}
		case histogramData:
			for j, p := range data.DataPoints {
				data.DataPoints[j] = convertPoint(m.Name, p)
			}
			all[i].Data = histogramData{DataPoints: data.DataPoints, Temporality: to}
		}
	}
	return next
}
