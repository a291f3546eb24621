// Package tally holds a process's metrics, and gives them to Prometheus and to OTLP through one [Producer].
//
// There are two sorts of metric:
//
//   - A built-in metric is one that the process declares: a [Counter], a [Histogram] or a [Gauge]. It is an
//     instrument of the OpenTelemetry SDK. Recording locks only that metric, and allocates only for a new series.
//   - A [Custom] metric is one that a workflow defines. This package stores those itself, because their names
//     and series come and go without end, and the SDK's stable API cannot forget either.
//
// Label values are given in the order in which the metric declares its labels. An empty value means
// that the series does not have the label, as in Prometheus.
//
// The number of series is limited: see [MaxSeries] and [MaxCustomSeries]. Each series belongs to a tenant,
// which is a namespace. At the limit, room is taken from the tenant that has the most, so one namespace
// cannot crowd the others out.
package tally
