package controller

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/replica"
	"oarlock.dev/oarlock/shard"
)

// A statusTracker holds a replica's latest status for /status, /readyz and the gauges, and logs its changes.
type statusTracker struct {
	log *slog.Logger
	// changed is called when the replica begins or stops to lead, to stand by, or to wait for Argo.
	changed func()
	// These are set once start-up has got that far.
	shards atomic.Int64
	gossip atomic.Pointer[shard.Gossip]
	// moveWaits counts what waits for a move of namespaces. Only the leader knows of any.
	moveWaits atomic.Int64

	mu     sync.Mutex
	latest statusReply
}

// statusReply is the reply of /status.
type statusReply struct {
	Name   string `json:"name"`
	Shards int    `json:"shards"`
	replica.Status
	Peers []shard.Peer `json:"peers"`
}

func newStatusTracker(name string, log *slog.Logger, changed func()) *statusTracker {
	return &statusTracker{log: log, changed: changed, latest: statusReply{Name: name, Status: notJoined("starting")}}
}

func notJoined(waiting string) replica.Status {
	return replica.Status{State: shard.Joining, Working: []int{}, Waiting: waiting}
}

// cannotStart shows what start-up is missing.
func (t *statusTracker) cannotStart(missing string) {
	if t.swap(notJoined(missing)).Waiting != missing {
		t.log.Warn("Cannot start yet; trying again", "cause", missing)
	}
}

// update shows the status of a replica that has started.
func (t *statusTracker) update(status replica.Status) {
	before := t.swap(status)
	if status.Leader != before.Leader || status.Standby != before.Standby || status.ForArgo != before.ForArgo {
		t.changed()
	}
	switch {
	case status.Waiting != "" && status.Waiting != before.Waiting:
		t.log.Info("Not ready", "cause", status.Waiting)
	case status.State == shard.Ready && before.State != shard.Ready:
		t.log.Info("Ready")
	}
	if status.Leader && !before.Leader {
		t.log.Info("Leading the replicas")
	}
}

func (t *statusTracker) swap(status replica.Status) (before replica.Status) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, t.latest.Status = t.latest.Status, status
	return before
}

func (t *statusTracker) read() statusReply {
	t.mu.Lock()
	defer t.mu.Unlock()
	current := t.latest
	current.Shards = int(t.shards.Load())
	if gossip := t.gossip.Load(); gossip != nil {
		current.Peers = gossip.Peers()
	}
	return current
}

func (t *statusTracker) collectGauges(r metrics.Reading) {
	current := t.read()
	metrics.ReportVersion(r)
	r.Add(metrics.Ready, metrics.Truth(current.State == shard.Ready))
	r.Add(metrics.IsLeader, metrics.Truth(current.Leader))
	r.Add(metrics.ShardsOwned, float64(len(current.Working)))
	r.Add(metrics.MoveWaiting, float64(t.moveWaits.Load())+metrics.Truth(current.ForArgo != ""))
	if current.Shards > 0 {
		r.Add(metrics.Shards, float64(current.Shards))
	}
}
