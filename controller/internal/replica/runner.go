package replica

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/controller/internal/migrate/argowatch"
	"oarlock.dev/oarlock/controller/internal/reconciler"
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
	// Adopted is as in locks.Cache.
	Adopted int64
	Epochs  *Epochs
	Argo    *ArgoLease
	Gossip  peers.Gossip
	// Work works a shard for one term, and calls working once it has begun. It must not call working after it has
	// returned. It returns soon after windDown is closed, or at once when ctx ends. Once the session may have run out,
	// Transport refuses the writes that it makes with ctx.
	Work func(ctx context.Context, term reconciler.Term, windDown <-chan struct{}, working func()) error
	// OnStatus is given the status after each event.
	OnStatus func(Status)
	Log      *slog.Logger

	events chan Event
	// Only Run's goroutine touches these.
	live      *liveSession
	argoErr   error
	handOvers []handOver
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
	r.handOvers = make([]handOver, r.Shards)
	stopRenewing := r.keepArgoLease()
	defer stopRenewing()

	machine := NewMachine(r.Shards)
	// Gossip outlasts a Runner, and does not signal again what an earlier one heard.
	machine.Step(time.Now(), r.gossiped())
	leave := ctx.Done()
	var wake <-chan time.Time
	for {
		var event Event
		select {
		case event = <-r.events:
			event = r.absorb(event)
		case <-r.Gossip.Changed():
			event = r.gossiped()
		case <-wake:
			event = Tick{}
		case <-leave:
			event, leave = Leave{}, nil
		}
		r.observe(event, time.Now())
		decision := machine.Step(time.Now(), event)
		for _, action := range decision.Actions {
			if action.Op == Open {
				r.open(ctx)
			} else {
				r.do(action)
			}
		}
		r.publishStatus(machine.Status())
		if decision.Done {
			return
		}
		wake = nil
		if !decision.WakeAt.IsZero() {
			wake = time.After(time.Until(decision.WakeAt))
		}
	}
}

// keepArgoLease outlasts Run's context, since shards are still worked while they wind down.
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

// absorb does what the Runner itself has to do about an event, and returns the event as the Machine knows it.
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

func (r *Runner) gossiped() Gossiped {
	heard := Gossiped{LostAt: map[string]time.Time{}, HeavyShards: map[string]int{}}
	for _, peer := range r.Gossip.Peers() {
		if !peer.LostAt.IsZero() {
			heard.LostAt[peer.ID] = peer.LostAt
		} else if peer.Heavy {
			heard.HeavyShards[peer.ID] = peer.HeavyShard
		}
	}
	return heard
}

func (r *Runner) publishStatus(status Status) {
	if status.State == shard.Joining && r.argoErr != nil {
		status.Waiting += ": " + r.argoErr.Error()
		if wait, ok := errors.AsType[argowatch.WaitError](r.argoErr); ok {
			status.Standby, status.ForArgo = true, string(wait)
		}
	}
	r.Gossip.SetState(status.State)
	r.OnStatus(status)
}
