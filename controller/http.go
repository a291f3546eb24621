package controller

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"strconv"
	"sync"
	"time"

	"k8s.io/client-go/util/cert"

	"oarlock.dev/oarlock/shard"
)

// headerTimeout keeps an idle client from holding a connection open.
const headerTimeout = 10 * time.Second

// serveHTTP serves the probes, the status and the metrics until stop is called.
func (p *process) serveHTTP(listener net.Listener) (stop func()) {
	mux := http.NewServeMux()
	// A replica is healthy whenever it can answer, since restarting it would not mend an outage of etcd or Kubernetes.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, request *http.Request) {
		// A rollout could never finish if replicas that have been given no work were unready.
		standbyOK := request.URL.Query().Get("standby") == "ok"
		if current := p.status.read(); current.State != shard.Ready && (!standbyOK || !current.Standby) {
			http.Error(w, current.Waiting, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(p.status.read()) // An error means that the client has gone.
	})
	if p.Metrics != nil {
		mux.Handle("GET /metrics", p.Metrics)
	}
	if p.Profiles {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: headerTimeout}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			p.Log.Error("The HTTP server stopped", "error", err)
		}
	}()
	p.Log.Info("Serving HTTP", "address", listener.Addr().String())
	return func() { server.Close() }
}

// serveArgoMetrics serves the metrics a second time, where and how Argo's metricsConfig says.
// A failure is only logged, since workflows can run without it.
func (p *process) serveArgoMetrics() (stop func()) {
	settings := p.settings.Config().Metrics
	port := cmp.Or(settings.Port, p.MetricsPort)
	if p.Metrics == nil || !settings.Enabled || port == 0 {
		return func() {}
	}
	host, _, _ := net.SplitHostPort(p.HTTPAddress) // The address is valid, since it is being listened on.
	certificate := sync.OnceValues(func() (*tls.Certificate, error) {
		certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(certificate, key)
		return &pair, err
	})
	server := &http.Server{
		Addr: net.JoinHostPort(host, strconv.Itoa(port)), ReadHeaderTimeout: headerTimeout,
		TLSConfig: &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate() }},
		ErrorLog:  slog.NewLogLogger(p.Log.Handler(), slog.LevelDebug),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.URL.Path != cmp.Or(settings.Path, "/metrics") {
				http.NotFound(w, request)
				return
			}
			p.Metrics.ServeHTTP(w, request)
		}),
	}
	go func() {
		serve := server.ListenAndServe
		if settings.Secure {
			serve = func() error { return server.ListenAndServeTLS("", "") }
		}
		if err := serve(); !errors.Is(err, http.ErrServerClosed) {
			p.Log.Error("Argo's metrics endpoint is not served", "address", server.Addr, "error", err)
		}
	}()
	return func() { server.Close() }
}
