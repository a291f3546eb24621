// Package collector receives OTLP on loopback, for tests and benchmarks.
package collector

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"

	collectmetrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	collecttraces "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// Handlers are given what arrives, from several goroutines. Either may be nil.
type Handlers struct {
	Span   func(*tracepb.Span)
	Metric func(*metricspb.Metric)
}

// Start serves a value of OTEL_EXPORTER_OTLP_PROTOCOL until stop is called, and returns the one for OTEL_EXPORTER_OTLP_ENDPOINT.
func Start(protocol string, h Handlers) (endpoint string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	endpoint = "http://" + listener.Addr().String()
	if protocol != "grpc" {
		server := &http.Server{Handler: h}
		go func() { _ = server.Serve(listener) }() // Close ends it.
		return endpoint, func() { server.Close() }, nil
	}
	server := grpc.NewServer()
	collecttraces.RegisterTraceServiceServer(server, traces{Handlers: h})
	collectmetrics.RegisterMetricsServiceServer(server, metrics{Handlers: h})
	go func() { _ = server.Serve(listener) }() // Stop ends it.
	return endpoint, server.Stop, nil
}

// ServeHTTP takes OTLP over HTTP.
func (h Handlers) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var spans collecttraces.ExportTraceServiceRequest
	var points collectmetrics.ExportMetricsServiceRequest
	var into proto.Message = &spans
	if strings.HasSuffix(request.URL.Path, "/metrics") {
		into = &points
	}
	if body, err := io.ReadAll(request.Body); err != nil || proto.Unmarshal(body, into) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	// Neither fails.
	_, _ = traces{Handlers: h}.Export(request.Context(), &spans)
	_, _ = metrics{Handlers: h}.Export(request.Context(), &points)
}

type traces struct {
	collecttraces.UnimplementedTraceServiceServer
	Handlers
}

func (t traces) Export(
	_ context.Context, request *collecttraces.ExportTraceServiceRequest,
) (*collecttraces.ExportTraceServiceResponse, error) {
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			each(scope.Spans, t.Span)
		}
	}
	return &collecttraces.ExportTraceServiceResponse{}, nil
}

type metrics struct {
	collectmetrics.UnimplementedMetricsServiceServer
	Handlers
}

func (m metrics) Export(
	_ context.Context, request *collectmetrics.ExportMetricsServiceRequest,
) (*collectmetrics.ExportMetricsServiceResponse, error) {
	for _, resource := range request.ResourceMetrics {
		for _, scope := range resource.ScopeMetrics {
			each(scope.Metrics, m.Metric)
		}
	}
	return &collectmetrics.ExportMetricsServiceResponse{}, nil
}

func each[T any](all []T, handle func(T)) {
	for i := 0; handle != nil && i < len(all); i++ {
		handle(all[i])
	}
}
