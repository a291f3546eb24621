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

func (b *board) serve(listener net.Listener, metrics http.Handler, profiles bool) (stop func()) {
	mux := http.NewServeMux()
	// A restart mends no outage, so being able to answer is health enough.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if current := b.read(); current.State != shard.Ready {
			http.Error(w, current.Waiting, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(b.read()) // The client has gone.
	})
	if metrics != nil {
		mux.Handle("GET /metrics", metrics)
	}
	if profiles {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: headerTimeout}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			b.log.Error("The HTTP server stopped", "error", err)
		}
	}()
	b.log.Info("Serving HTTP", "address", listener.Addr().String())
	return func() { server.Close() }
}
