// Package telemetry sets up a process's logs, traces and metrics.
//
// Until [Start] finds an OTLP endpoint, no span is made. Metrics are always counted, in
// package tally. Nothing here blocks the work that it observes, and no header, body or
// query of a request is ever recorded.
package telemetry
