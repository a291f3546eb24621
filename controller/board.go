package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/replica"
	"oarlock.dev/oarlock/shard"
)

// headerTimeout keeps an idle client from holding a connection open.
const headerTimeout = 10 * time.Second

// A board shows a replica's status: in its log, over HTTP and as metrics.
type board struct {
	log *slog.Logger

	mu     sync.Mutex
	report report
	gossip *shard.Gossip
}

// report is the reply of /status.
type report struct {
	Name   string `json:"name"`
	Shards int    `json:"shards"`
	replica.Status
	Peers []shard.Peer `json:"peers"`
}

func newBoard(name string, log *slog.Logger) *board {
	return &board{log: log, report: report{Name: name, Status: notJoined("starting")}}
}

func notJoined(waiting string) replica.Status {
	return replica.Status{State: shard.Joining, Working: []int{}, Waiting: waiting}
}

// lack shows what start-up is missing.
func (b *board) lack(missing string) {
	if b.swap(notJoined(missing)).Waiting != missing {
		b.log.Warn("Cannot start yet; trying again", "cause", missing)
	}
}

// post shows the status of a replica that has started.
func (b *board) post(status replica.Status) {
	before := b.swap(status)
	switch {
	case status.Waiting != "" && status.Waiting != before.Waiting:
		b.log.Info("Not ready", "cause", status.Waiting)
	case status.State == shard.Ready && before.State != shard.Ready:
		b.log.Info("Ready")
	}
	if status.Leader && !before.Leader {
		b.log.Info("Leading the replicas")
	}
}

func (b *board) swap(status replica.Status) (before replica.Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before, b.report.Status = b.report.Status, status
	return before
}

// attach adds what is known only once start-up is done.
func (b *board) attach(gossip *shard.Gossip) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gossip = gossip
}

func (b *board) recount(shards int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.report.Shards = shards
}

func (b *board) read() report {
	b.mu.Lock()
	defer b.mu.Unlock()
	current := b.report
	if b.gossip != nil {
		current.Peers = b.gossip.Peers()
	}
	return current
}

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
