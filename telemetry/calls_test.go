package telemetry

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"oarlock.dev/oarlock/internal/etcdtest"
)

// receiver is an OTLP collector that keeps what it is sent, as text.
type receiver struct {
	collector.UnimplementedTraceServiceServer
	mu   sync.Mutex
	text string
}

func (r *receiver) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.text += request.String()
	return &collector.ExportTraceServiceResponse{}, nil
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var spans collector.ExportTraceServiceRequest
	body, err := io.ReadAll(request.Body)
	if err != nil || proto.Unmarshal(body, &spans) != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
	_, _ = r.Export(request.Context(), &spans) // It never fails.
}

func (r *receiver) listen(t *testing.T, protocol string) (url string) {
	if protocol != "grpc" {
		server := httptest.NewServer(r)
		t.Cleanup(server.Close)
		return server.URL
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer()
	collector.RegisterTraceServiceServer(server, r)
	go func() { _ = server.Serve(listener) }() // Stop ends it.
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCallsAreTracedAndCounted(t *testing.T) {
	etcd := etcdtest.Start(t)
	endless := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.(http.Flusher).Flush()
		<-request.Context().Done()
	}))
	defer endless.Close()

	for _, protocol := range []string{"grpc", "http/protobuf"} {
		t.Run(protocol, func(t *testing.T) {
			var spans receiver
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", spans.listen(t, protocol))
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			log := slog.New(slog.DiscardHandler)
			providers, err := Start(t.Context(), "the-service", "the-replica", log)
			must(t, err)

			client := http.Client{Transport: KubernetesTransport(http.DefaultTransport)}
			watch, err := client.Get(endless.URL + "/api/v1/namespaces/a/pods?watch=true&labelSelector=hidden")
			must(t, err)
			defer watch.Body.Close()
			kv, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.Endpoint()}, DialOptions: []grpc.DialOption{EtcdSpans()}, Logger: EtcdLogger(log)})
			must(t, err)
			defer kv.Close()
			_, err = kv.Put(t.Context(), "key", "hidden")
			must(t, err)

			page := httptest.NewRecorder()
			providers.Metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			if want := `oarlock_api_request_duration_seconds_count{code="200",resource="pods",verb="WATCH"} 1`; !strings.Contains(page.Body.String(), want) {
				t.Errorf("no %s in:\n%s", want, page.Body)
			}
			must(t, providers.Shutdown(t.Context()))
			for _, want := range []string{"WATCH pods", "etcdserverpb.KV/Put", "the-service", "the-replica"} {
				if !strings.Contains(spans.text, want) {
					t.Errorf("no %s in:\n%s", want, spans.text)
				}
			}
			if strings.Contains(spans.text, "hidden") {
				t.Errorf("a query or a value was exported:\n%s", spans.text)
			}
		})
	}
}

func TestNoEndpointMeansNoExporter(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "")
	if exporter, err := spanExporter(t.Context()); exporter != nil || err != nil {
		t.Errorf("got %v, %v", exporter, err)
	}
}

func TestDescribe(t *testing.T) {
	for path, want := range map[string]string{
		"/api/v1/pods":                                      "pods",
		"/api/v1/namespaces/api":                            "namespaces",
		"/api/v1/namespaces/apis/pods/p/log":                "pods",
		"/proxy/apis/argoproj.io/v1/namespaces/a/workflows": "workflows",
		"/apis/argoproj.io/v1alpha1":                        "discovery",
		"/version":                                          "discovery",
	} {
		if _, got := describe(httptest.NewRequest(http.MethodGet, path, nil)); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}
