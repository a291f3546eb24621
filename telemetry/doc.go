// Package telemetry sets up a process's logs, traces and metrics.
//
// Start installs OpenTelemetry's global providers, so other packages just call
// otel.Tracer and otel.Meter. Nothing here blocks the work that it observes,
// and no header, body or query of a request is ever recorded.
package telemetry
