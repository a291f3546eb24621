package controller

import (
	"log/slog"
	"sync"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/replica"
	"oarlock.dev/oarlock/shard"
)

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

func (b *board) gauges(r metrics.Reading) {
	current := b.read()
	metrics.ReportVersion(r)
	r.Add(metrics.Ready, metrics.Truth(current.State == shard.Ready))
	r.Add(metrics.IsLeader, metrics.Truth(current.Leader))
	r.Add(metrics.ShardsOwned, float64(len(current.Working)))
	if current.Shards > 0 {
		r.Add(metrics.Shards, float64(current.Shards))
	}
}
