package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.opentelemetry.io/otel/trace"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"

	"oarlock.dev/oarlock/internal/collector"
	"oarlock.dev/oarlock/internal/etcdtest"
	"oarlock.dev/oarlock/telemetry/tally"
)

var discard = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exportTo(t *testing.T, protocol string, handlers collector.Handlers) *Providers {
	endpoint, stop, err := collector.Start(protocol, handlers)
	must(t, err)
	t.Cleanup(stop)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
	providers, err := Start(t.Context(), "the-service", "the-replica", discard)
	must(t, err)
	return providers
}

func scrape(t *testing.T, providers *Providers) string {
	t.Helper()
	page := httptest.NewRecorder()
	providers.Metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if page.Code != http.StatusOK {
		t.Fatalf("the scrape failed: %s", page.Body)
	}
	return page.Body.String()
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %s in:\n%s", part, text)
		}
	}
}

func TestCallsAreTracedAndCounted(t *testing.T) {
	etcd := etcdtest.Start(t)
	endless := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.(http.Flusher).Flush()
		<-request.Context().Done()
	}))
	defer endless.Close()
	kv, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.Endpoint()}, DialOptions: []grpc.DialOption{EtcdSpans()}, Logger: EtcdLogger(discard)})
	must(t, err)
	defer kv.Close()

	for protocol, resource := range map[string]string{"grpc": "pods", "http/protobuf": "secrets"} {
		t.Run(protocol, func(t *testing.T) {
			var mu sync.Mutex
			var exported string
			keep := func(text string) { mu.Lock(); defer mu.Unlock(); exported += text + "\n" }
			providers := exportTo(t, protocol, collector.Handlers{
				Span:   func(s *tracepb.Span) { keep(s.String()) },
				Metric: func(m *metricspb.Metric) { keep("metric " + m.Name) },
			})

			ctx, span := StartTrace(t.Context(), "work")
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, endless.URL+"/api/v1/namespaces/a/"+resource+"?watch=true&labelSelector=hidden", nil)
			must(t, err)
			watch, err := KubernetesTransport(http.DefaultTransport).RoundTrip(request)
			must(t, err)
			defer watch.Body.Close()
			_, err = kv.Put(ctx, "key", "hidden")
			must(t, err)
			End(span, errors.New("not \xffUTF-8"))
			_, err = kv.Get(ctx, "key")
			must(t, err)

			wantAll(t, scrape(t, providers), fmt.Sprintf(`argo_workflows_k8s_request_total{kind=%q,status_code="200",verb="Watch"} `, resource))
			must(t, providers.Shutdown(t.Context()))
			wantAll(t, exported, "Watch "+resource, "etcdserverpb.KV/Put", "not UTF-8", "metric k8s_request_duration")
			if strings.Contains(exported, "hidden") || strings.Contains(exported, "KV/Range") {
				t.Errorf("a query, a value or a call outside any span was exported:\n%s", exported)
			}
		})
	}
}

func TestAStalledCollectorHoldsNothingUp(t *testing.T) {
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "8")
	stalled := make(chan struct{})
	providers := exportTo(t, "grpc", collector.Handlers{Span: func(*tracepb.Span) { <-stalled }})
	for range 1000 {
		_, span := StartTrace(t.Context(), "work")
		span.End()
	}
	close(stalled)
	must(t, providers.Shutdown(t.Context()))
}

func TestTracingIsOffUnlessAskedFor(t *testing.T) {
	for _, variables := range []string{"", "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 OTEL_SDK_DISABLED=true",
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 OTEL_TRACES_EXPORTER=none OTEL_METRICS_EXPORTER=none"} {
		t.Run(variables, func(t *testing.T) {
			for _, variable := range strings.Fields("OTEL_EXPORTER_OTLP_ENDPOINT= OTEL_EXPORTER_OTLP_TRACES_ENDPOINT= " + variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			providers, err := Start(t.Context(), "s", "r", discard)
			must(t, err)
			if ctx, _ := StartTrace(t.Context(), "work"); Tracing() || trace.SpanContextFromContext(ctx).IsValid() {
				t.Error("tracing is on")
			}
			must(t, providers.Shutdown(context.Background()))
		})
	}
}

func TestUsersTextCannotSpoilAScrape(t *testing.T) {
	providers, err := Start(t.Context(), "s", "r", discard)
	must(t, err)
	for _, labels := range []map[string]string{{}, {"a": ""}, {"a": "\"\n\\\xff"}, {"_a": "1", "a__b": "2", "a_b": "3"}} {
		custom, err := tally.Default.Custom(tally.Definition{Name: ArgoPrefix + "own__total", Help: "two\nlines", Kind: tally.KindGauge}, labels)
		must(t, err)
		custom.Set(7, 0)
	}
	wantAll(t, scrape(t, providers), "\nargo_workflows_own__total 7\n", `argo_workflows_own__total{a="\"\n\\`+"\uFFFD"+`"} 7`, `{_a="1",a__b="2",a_b="3"} 7`)
}

func TestDescribe(t *testing.T) {
	for request, want := range map[string]string{
		"GET /api/v1/pods":                                       "List pods",
		"GET /api/v1/pods?watch=true":                            "Watch pods",
		"GET /api/v1/namespaces/api":                             "Get namespaces",
		"GET /api/v1/namespaces/apis/pods/p/log":                 "Get pods",
		"POST /proxy/apis/argoproj.io/v1/namespaces/a/workflows": "Create workflows",
		"DELETE /api/v1/namespaces/a/pods":                       "DeleteCollection pods",
		"DELETE /api/v1/namespaces/a/pods/p":                     "Delete pods",
		"GET /apis/argoproj.io/v1alpha1":                         "Get discovery",
		"GET /version":                                           "Get discovery",
	} {
		method, path, _ := strings.Cut(request, " ")
		if verb, resource := describe(httptest.NewRequest(method, path, nil)); verb+" "+resource != want {
			t.Errorf("%s: got %s %s, want %s", request, verb, resource, want)
		}
	}
}
