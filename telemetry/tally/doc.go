// Package tally holds a process's metrics, and gives them to Prometheus and to OTLP through one [Producer].
//
// It takes the place of the OpenTelemetry SDK's instruments, which can neither forget a series nor take new settings once
// they exist. The limits below, and the metrics that workflows define, need both. Recording takes one lock and one look-up,
// and allocates only for a new series.
//
// Label values are given in the order in which the metric declares its labels. An empty value means that the series does not
// have the label, as in Prometheus.
//
// The number of series is limited: see [MaxSeries] and [MaxCustomSeries]. Each series belongs to a tenant, which is a
// namespace. At the limit, room is taken from the tenant that has the most, so one namespace cannot crowd the others out.
package tally
