package telemetry

import (
	"context"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
)

const scope = "oarlock.dev/oarlock/telemetry"

// KubernetesTransport gives each request to the API server a span, and counts
// and times it. Both end with the reply's header, so a watch's lifetime is in neither.
func KubernetesTransport(next http.RoundTripper) http.RoundTripper {
	duration, err := otel.Meter(scope).Float64Histogram("oarlock.api.request.duration",
		metric.WithUnit("s"),
		metric.WithDescription("Requests to the API server. Code 0 means no reply."),
		metric.WithExplicitBucketBoundaries(.005, .025, .1, .5, 2.5))
	if err != nil {
		otel.Handle(err)
	}
	return &transport{next: next, tracer: otel.Tracer(scope), duration: duration}
}

type transport struct {
	next     http.RoundTripper
	tracer   trace.Tracer
	duration metric.Float64Histogram
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	verb, resource := describe(request)
	ctx, span := t.tracer.Start(request.Context(), verb+" "+resource, trace.WithSpanKind(trace.SpanKindClient))
	defer span.End()
	if span.IsRecording() {
		span.SetAttributes(attribute.String("http.request.method", request.Method), attribute.String("url.path", request.URL.Path))
		request = request.Clone(ctx)
		otel.GetTextMapPropagator().Inject(ctx, propagation.HeaderCarrier(request.Header))
	}

	start := time.Now()
	response, err := t.next.RoundTrip(request)
	code := 0
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	} else {
		code = response.StatusCode
		span.SetAttributes(attribute.Int("http.response.status_code", code))
		if code >= http.StatusBadRequest {
			span.SetStatus(codes.Error, response.Status)
		}
	}
	t.duration.Record(ctx, time.Since(start).Seconds(), metric.WithAttributes(
		attribute.String("verb", verb), attribute.String("resource", resource), attribute.Int("code", code)))
	return response, err
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

// describe names a request in few enough ways to label a metric.
func describe(request *http.Request) (verb, resource string) {
	verb = request.Method
	if request.URL.Query().Get("watch") == "true" {
		verb = "WATCH"
	}
	// A path is [PROXY...]/(api|apis/GROUP)/VERSION/[namespaces/NAME/]RESOURCE/...
	parts := strings.Split(request.URL.Path, "/")
	for len(parts) > 0 && parts[0] != "api" && parts[0] != "apis" {
		parts = parts[1:]
	}
	at := 2
	if len(parts) > 0 && parts[0] == "apis" {
		at++
	}
	if len(parts) > at+2 && parts[at] == "namespaces" {
		at += 2
	}
	if len(parts) <= at {
		return verb, "discovery"
	}
	return verb, parts[at]
}

// EtcdSpans is a dial option that gives each call to etcd a span. Watches and
// lease renewals are streams, and get none.
func EtcdSpans() grpc.DialOption {
	tracer := otel.Tracer(scope)
	return grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		ctx, span := tracer.Start(ctx, strings.TrimPrefix(method, "/"), trace.WithSpanKind(trace.SpanKindClient))
		defer span.End()
		err := invoke(ctx, method, request, reply, conn, options...)
		if err != nil {
			span.SetStatus(codes.Error, err.Error())
		}
		return err
	})
}
