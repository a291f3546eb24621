package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// Providers are a process's sources of traces and metrics.
type Providers struct {
	// Metrics serves the metrics in Prometheus's format.
	Metrics http.Handler

	meters  *sdkmetric.MeterProvider
	tracers *sdktrace.TracerProvider // nil if spans are not exported
}

// Start installs the global providers. Spans are recorded only if the standard
// OTEL_EXPORTER_OTLP_* variables name an endpoint.
func Start(ctx context.Context, service, instance string, log *slog.Logger) (*Providers, error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("Telemetry failed", "error", err) }))
	// Attributes with no schema merge with those of any version of the SDK.
	identity, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.instance.id", instance)),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	exporter, err := spanExporter(ctx)
	if err != nil {
		return nil, err
	}

	p := &Providers{
		Metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		meters:  sdkmetric.NewMeterProvider(sdkmetric.WithResource(identity), sdkmetric.WithReader(reader)),
	}
	otel.SetMeterProvider(p.meters)
	if exporter != nil {
		p.tracers = sdktrace.NewTracerProvider(sdktrace.WithResource(identity), sdktrace.WithBatcher(exporter))
		otel.SetTracerProvider(p.tracers)
		otel.SetTextMapPropagator(propagation.TraceContext{})
	}
	return p, nil
}

// Shutdown exports the spans that are still queued. Give it a fresh deadline.
func (p *Providers) Shutdown(ctx context.Context) error {
	err := p.meters.Shutdown(ctx)
	if p.tracers != nil {
		err = errors.Join(err, p.tracers.Shutdown(ctx))
	}
	return err
}

// spanExporter returns nil if the environment asks for none.
func spanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	// The SDK itself reads neither of these switches.
	disabled := strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none"
	if disabled || setting("ENDPOINT") == "" {
		return nil, nil
	}
	switch protocol := setting("PROTOCOL"); protocol {
	case "", "grpc":
		return otlptracegrpc.New(ctx)
	case "http/protobuf", "http/json":
		return otlptracehttp.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL %q: want grpc or http/protobuf", protocol)
	}
}
