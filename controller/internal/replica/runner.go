package replica

import (
	"context"
	"log/slog"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/internal/peers"
	"oarlock.dev/oarlock/lease"
	"oarlock.dev/oarlock/shard"
)

// A Runner drives a Machine with real time and real servers.
type Runner struct {
	Name   string
	Shards int
	Etcd   *clientv3.Client
	// Prefix is the installation's, in etcd.
	Prefix string
	Epochs *Epochs
	Argo   *ArgoLease
	Gossip peers.Gossip
	// Work works a shard for one term. It calls working, if at all, before it
	// returns, and returns soon after drain is closed, or at once when ctx ends. Transport
	// refuses the writes that it makes with ctx once the lease has run out.
	Work func(ctx context.Context, term Term, permits *locks.ShardLocks, drain <-chan struct{}, working func()) error
	// Report is given the status after each event.
	Report func(Status)
	Log    *slog.Logger

	events chan Event
	// Only Run's goroutine touches these.
	live     *liveSession
	argoErr  error
	passages []passage
}

// opened and argoTried carry what the Runner needs beside an event for the Machine.
type (
	opened struct {
		Answer
		session *lease.Session
	}
	argoTried struct {
		Permitted
		err error
	}
)

// Run takes part until ctx ends, and then hands the replica's shards over.
func (r *Runner) Run(ctx context.Context) {
	r.events = make(chan Event)
	r.passages = make([]passage, r.Shards)
	defer r.keepArgoLease()()

	machine := NewMachine(r.Shards)
	leave := ctx.Done()
	var wake <-chan time.Time
	for {
		var event Event
		select {
		case event = <-r.events:
			event = r.absorb(event)
		case <-r.Gossip.Changed():
			event = r.advice()
		case <-wake:
			event = Tick{}
		case <-leave:
			event, leave = Leave{}, nil
		}
		r.observe(event, time.Now())
		decision := machine.Step(time.Now(), event)
		for _, action := range decision.Actions {
			r.do(ctx, action)
		}
		r.report(machine.Status())
		if decision.Done {
			return
		}
		if wake = nil; !decision.WakeAt.IsZero() {
			wake = time.After(time.Until(decision.WakeAt))
		}
	}
}

// keepArgoLease outlasts Run's context, since shards are still worked while they drain.
func (r *Runner) keepArgoLease() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var keeper sync.WaitGroup
	keeper.Go(func() {
		r.Argo.Keep(ctx, func(err error) {
			select {
			case r.events <- argoTried{Permitted{Held: err == nil}, err}:
			case <-ctx.Done():
			}
		})
	})
	return func() {
		cancel()
		keeper.Wait()
	}
}

// absorb takes the Runner's part of an event, and returns the Machine's.
func (r *Runner) absorb(event Event) Event {
	switch e := event.(type) {
	case opened:
		if e.Err == nil {
			r.live = r.follow(e.session)
		}
		return e.Answer
	case argoTried:
		r.argoErr = e.err
		return e.Permitted
	case Viewed:
		var seeds []string
		for _, member := range e.View.Members {
			seeds = append(seeds, member.GossipAddress)
		}
		r.Gossip.SetSeeds(seeds)
	}
	return event
}

func (r *Runner) advice() Advised {
	advice := Advised{LostAt: map[string]time.Time{}}
	for _, peer := range r.Gossip.Peers() {
		if !peer.LostAt.IsZero() {
			advice.LostAt[peer.ID] = peer.LostAt
		}
	}
	return advice
}

func (r *Runner) report(status Status) {
	if status.State == shard.Joining && r.argoErr != nil {
		status.Waiting += ": " + r.argoErr.Error()
	}
	r.Gossip.SetState(status.State)
	r.Report(status)
}
