package telemetry

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	"oarlock.dev/oarlock/telemetry/tally"
)

var (
	requests = tally.Default.Counter(ArgoPrefix+"k8s_request_total",
		"Requests to the API server. Status 0 means no reply.", "kind", "verb", "status_code")
	requestTimes = tally.Default.Histogram(ArgoPrefix+"k8s_request_duration", "How long the API server took to answer.",
		[]float64{.005, .025, .1, .2, .5, 1, 2, 5, 10, 20, 60, 180}, "kind", "verb", "status_code")
)

// KubernetesTransport counts and times each request to the API server, and adds a span to the
// open one of its context. Both end with the reply's header, so a watch's lifetime is in neither.
func KubernetesTransport(next http.RoundTripper) http.RoundTripper { return transport{next} }

type transport struct{ next http.RoundTripper }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	verb, resource := describe(request)
	var span trace.Span
	if tracer := callTracer(request.Context()); tracer != nil {
		var ctx context.Context
		ctx, span = tracer.Start(request.Context(), verb+" "+resource, trace.WithSpanKind(trace.SpanKindClient))
		request = request.Clone(ctx)
		propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))
	}

	start := time.Now()
	response, err := t.next.RoundTrip(request)
	code, failure := 0, err
	if err == nil {
		code = response.StatusCode
	}
	status := strconv.Itoa(code)
	requests.Inc(resource, verb, status)
	requestTimes.Observe(time.Since(start), resource, verb, status)

	if span != nil {
		span.SetAttributes(attribute.String("http.request.method", request.Method),
			attribute.String("url.path", request.URL.Path), attribute.Int("http.response.status_code", code))
		if code >= http.StatusBadRequest {
			failure = errors.New(response.Status)
		}
		End(span, failure)
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

// verbs holds Argo's words for a request: about a whole resource, and about one object.
var verbs = map[string]struct{ all, one string }{
	http.MethodGet:    {"List", "Get"},
	http.MethodPost:   {"Create", "Create"},
	http.MethodPut:    {"Update", "Update"},
	http.MethodPatch:  {"Patch", "Patch"},
	http.MethodDelete: {"DeleteCollection", "Delete"},
}

// describe names a request in few enough ways to label a metric.
func describe(request *http.Request) (verb, resource string) {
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
	switch {
	case len(parts) <= at:
		return verbs[request.Method].one, "discovery"
	case strings.Contains(request.URL.RawQuery, "watch=true"):
		return "Watch", parts[at]
	case len(parts) == at+1:
		return verbs[request.Method].all, parts[at]
	}
	return verbs[request.Method].one, parts[at]
}

// EtcdSpans is a dial option that adds each call to etcd to the open span of its context.
func EtcdSpans() grpc.DialOption {
	return grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) (err error) {
		if tracer := callTracer(ctx); tracer != nil {
			var span trace.Span
			ctx, span = tracer.Start(ctx, strings.TrimPrefix(method, "/"), trace.WithSpanKind(trace.SpanKindClient))
			defer func() { End(span, err) }()
		}
		return invoke(ctx, method, request, reply, conn, options...)
	})
}
