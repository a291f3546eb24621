package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"oarlock.dev/oarlock/shard"
)

// headerTimeout keeps an idle client from holding a connection open.
const headerTimeout = 10 * time.Second

// serveHTTP serves the probes, the status and the metrics until stop is called.
func (p *process) serveHTTP(listener net.Listener) (stop func()) {
	mux := http.NewServeMux()
	// A replica is healthy whenever it can answer, since restarting it would not mend an outage of etcd or Kubernetes.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if current := p.status.read(); current.State != shard.Ready {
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
