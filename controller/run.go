package controller

import (
	"context"
	"fmt"
	"net"
	"sync"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/replica"
	"oarlock.dev/oarlock/controller/internal/replica/host"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/peers"
)

// Run runs a replica until ctx ends, and then hands its shards over. It outlasts
// any outage, and fails only for a fault in its options, or with ErrHung.
func Run(ctx context.Context, o Options) error {
	p, err := newProcess(o)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.HTTPAddress)
	if err != nil {
		return fmt.Errorf("--http-address: %w", err)
	}
	stopHTTP := p.serveHTTP(listener)
	defer stopHTTP()
	stopGauges := metrics.RegisterCollector(p.status.collectGauges)
	defer stopGauges()
	defer p.close()

	if err := p.retry(ctx, p.tryStart); err != nil || ctx.Err() != nil {
		return err
	}
	stopArgoMetrics := p.serveArgoMetrics()
	defer stopArgoMetrics()
	stopEtcdWatch := p.watchEtcdMembers(ctx)
	defer stopEtcdWatch()
	return p.serveUntilHung(ctx)
}

// RunSimulated is Run for this repository's simulation, and no interface for other programs.
// It opens no socket, does not check the CRDs or its permissions, and does not look for Argo.
func RunSimulated(ctx context.Context, o Options, access peers.Access) error {
	p, err := newProcess(o)
	if err != nil {
		return err
	}
	p.etcd, p.gossip, p.simulated = access.Etcd, access.Gossip, true
	defer p.close()
	err = p.retry(ctx, func(ctx context.Context) error {
		if err := p.readFirstMode(ctx); err != nil {
			return err
		}
		return p.loadSettings(ctx)
	})
	if err == nil {
		p.serve(ctx)
	}
	return err
}

// workShards joins the other replicas and works its share of the shards, until ctx ends and they have been handed over.
// The runner decides which shards those are, and the host runs each.
func (p *process) workShards(ctx context.Context, modeUnchanged func(context.Context) (bool, error)) {
	h := host.New(host.Options{
		Settings: p.settings, Replica: p.Name, Shards: p.mode.shards, Workers: p.Workers,
		Watchdog: p.watchdog, MaxLists: p.maxLists, ShardedWatches: p.shardedWatches,
		UpSince: p.mode.attendedSince(p.upSince), Log: p.Log,
	})
	p.host.Store(h)
	defer p.host.Store(nil) // An idle replica has no use for its caches.
	source := p.settings.Source()
	scope := install.Scope{
		Namespace: source.Namespace, InstanceID: source.InstanceID, Shards: p.mode.shards, BareLockHolders: p.flags.Argo.BareLockHolders,
	}
	runner := &replica.Runner{
		Name:     p.Name,
		Shards:   p.mode.shards,
		Etcd:     p.etcd,
		Prefix:   p.Etcd.Prefix,
		Epochs:   &replica.Epochs{Leases: p.clients.own.Leases(p.Namespace), Replica: p.Name, Scope: scope, ModeUnchanged: modeUnchanged},
		Argo:     p.argoLease(),
		Gossip:   p.gossip,
		Work:     h.RunShard,
		OnStatus: p.status.update,
		Log:      p.Log,
	}
	runner.Argo.OnCongestion = func(c replica.Congestion) { h.SetWorkers(c.Workers(p.Workers)) }
	if state := p.mode.split; state != nil {
		runner.Epochs.Scope.Split, runner.Epochs.Scope.Generation, runner.Adopted = p.mode.splitRef, state.Generation, state.Adopted
	}
	// The shared watches outlast ctx, since the shards need them until the last has drained.
	watchCtx, stopWatches := context.WithCancel(context.WithoutCancel(ctx))
	var watches sync.WaitGroup
	watches.Go(func() { h.Run(watchCtx) })
	p.eventSenders.Go(func() { h.SendEvents(watchCtx) })
	if !p.simulated {
		p.watchArgo(watchCtx, &watches, runner.Argo)
		watches.Go(func() { p.moveNamespaces(ctx) })
	}
	runner.Run(ctx)
	stopWatches()
	watches.Wait()
}
