package telemetry

import (
	"cmp"
	"context"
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
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/sync/errgroup"

	"oarlock.dev/oarlock/telemetry/tally"
)

// ArgoPrefix starts the names of Argo's metrics in Prometheus. As in Argo, they go over OTLP without it.
const ArgoPrefix = "argo_workflows_"

// maxPushed is how many series go in one request. Even if all are of the largest size, that stays under a collector's
// default of 4 MiB.
const maxPushed = 750

// Providers are a process's sources of traces and metrics.
type Providers struct {
	// Metrics serves the metrics in Prometheus's format.
	Metrics http.Handler

	shutdowns []func(context.Context) error
}

// Start begins to export whatever the standard OTEL_EXPORTER_OTLP_* variables name an endpoint for.
func Start(ctx context.Context, service, instance string, log *slog.Logger) (*Providers, error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("Telemetry failed", "error", err) }))
	// Attributes with no schema merge with those of any version of the SDK.
	identity, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.instance.id", instance)),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	spans, errSpans := exporterOf("TRACES",
		func() (sdktrace.SpanExporter, error) { return otlptracegrpc.New(ctx) },
		func() (sdktrace.SpanExporter, error) { return otlptracehttp.New(ctx) })
	points, errPoints := exporterOf("METRICS",
		func() (sdkmetric.Exporter, error) { return otlpmetricgrpc.New(ctx) },
		func() (sdkmetric.Exporter, error) { return otlpmetrichttp.New(ctx) })
	if err := cmp.Or(errSpans, errPoints); err != nil {
		return nil, err
	}
	p := &Providers{}
	if spans != nil {
		p.shutdowns = append(p.shutdowns, ExportSpans(sdktrace.WithResource(identity), sdktrace.WithBatcher(spans, batching()...)))
	}
	p.exportMetrics(identity, points)
	return p, nil
}

// exportMetrics serves the metrics to Prometheus, and also pushes them unless exporter is nil.
func (p *Providers) exportMetrics(identity *resource.Resource, exporter sdkmetric.Exporter) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), scrapeCollector{&tally.Default})
	// A series that cannot be served must not take the rest with it.
	p.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	if exporter == nil {
		return
	}
	options := []sdkmetric.PeriodicReaderOption{sdkmetric.WithProducer(tally.Producer{
		Registry: &tally.Default, TrimPrefix: ArgoPrefix,
		Pushes: true, Delta: exporter.Temporality(sdkmetric.InstrumentKindCounter) == metricdata.DeltaTemporality,
	})}
	if os.Getenv("OTEL_METRIC_EXPORT_MAX_BATCH_SIZE") == "" {
		options = append(options, sdkmetric.WithMaxExportBatchSize(maxPushed))
	}
	pushed := sdkmetric.NewPeriodicReader(exporter, options...)
	p.shutdowns = append(p.shutdowns, sdkmetric.NewMeterProvider(sdkmetric.WithResource(identity), sdkmetric.WithReader(pushed)).Shutdown)
}

// Shutdown exports what is still queued. Give it a fresh deadline.
func (p *Providers) Shutdown(ctx context.Context) error {
	// They run concurrently, so that one dead collector does not use up the other's time.
	var group errgroup.Group
	for _, shutdown := range p.shutdowns {
		group.Go(func() error { return shutdown(ctx) })
	}
	return group.Wait()
}

// exporterOf returns nil if the environment asks for no exporter of the signal.
func exporterOf[E any](signal string, overGRPC, overHTTP func() (E, error)) (none E, err error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	// The SDK itself reads neither of these switches.
	chosen := cmp.Or(os.Getenv("OTEL_"+signal+"_EXPORTER"), "otlp")
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || !strings.Contains(chosen, "otlp") || setting("ENDPOINT") == "" {
		return none, nil
	}
	switch protocol := setting("PROTOCOL"); protocol {
	case "", "grpc":
		return overGRPC()
	case "http/protobuf", "http/json":
		return overHTTP()
	default:
		return none, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL %q: want grpc or http/protobuf", protocol)
	}
}
