package controller

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/replica"
	"oarlock.dev/oarlock/controller/internal/replica/host"
	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
	"oarlock.dev/oarlock/internal/install"
)

// Run runs a replica until ctx ends, and then hands its shards over. It outlasts
// any outage, and fails only for a fault in its options, or with ErrHung.
func Run(ctx context.Context, o Options) error {
	if err := o.complete(); err != nil {
		return err
	}
	for _, warning := range config.VariableWarnings(o.Getenv) {
		o.Log.Warn(warning)
	}
	clients, err := newClients(o)
	if err != nil {
		return fmt.Errorf("kubeconfig: %w", err)
	}
	listener, err := net.Listen("tcp", o.HTTPAddress)
	if err != nil {
		return fmt.Errorf("--http-address: %w", err)
	}
	p := &process{Options: o, clients: clients, board: newBoard(o.Name, o.Log), watchdog: watchdog.New(o.HangTimeout)}
	defer p.board.serve(listener, o.Metrics, o.Profiles)()
	defer metrics.RegisterCollector(p.board.gauges)()
	defer p.close()

	if err := p.start(ctx, p.tryStart); err != nil || ctx.Err() != nil {
		return err
	}
	defer p.serveArgoMetrics()()
	return p.serveUntilHung(ctx)
}

// work runs the replica, and the watches that its shards share.
func (p *process) work(ctx context.Context, ordersStand func(context.Context) (bool, error)) {
	// The watches serve the shards until the last has drained.
	watchCtx, stopWatches := context.WithCancel(context.WithoutCancel(ctx))
	var watches sync.WaitGroup
	watches.Go(func() { p.host.Run(watchCtx) })
	p.runner(ordersStand).Run(ctx)
	stopWatches()
	watches.Wait()
}

func (p *process) argoLease() *replica.ArgoLease {
	return &replica.ArgoLease{
		Leases: p.clients.own.Leases(p.ArgoNamespace), Name: install.ArgoLeaseName(p.instanceID), Identity: "oarlock/" + p.Namespace,
		BeforeTaking: func(ctx context.Context) error {
			_, err := p.etcd.Delete(ctx, strings.TrimSuffix(p.Etcd.Prefix, "/")+"/"+locks.RestoredFolder, clientv3.WithPrefix())
			return err
		},
	}
}

func (p *process) runner(ordersStand func(context.Context) (bool, error)) *replica.Runner {
	epochs := &replica.Epochs{
		Leases: p.clients.own.Leases(p.Namespace), Replica: p.Name, OrdersStand: ordersStand,
		Remit: install.Scope{Namespace: p.host.Namespace(), InstanceID: p.instanceID, Shards: p.Shards, BareLockHolders: p.argo.BareLockHolders},
	}
	return &replica.Runner{
		Name:   p.Name,
		Shards: p.Shards,
		Etcd:   p.etcd,
		Prefix: p.Etcd.Prefix,
		Epochs: epochs,
		Argo:   p.argoLease(),
		Gossip: p.gossip,
		Report: p.board.post,
		Log:    p.Log,
		Work: func(ctx context.Context, term replica.Term, permits *locks.ShardLocks, drain <-chan struct{}, working func()) error {
			current := func(ctx context.Context) (bool, error) { return epochs.Current(ctx, term) }
			return p.host.RunShard(ctx, host.Term{Shard: term.Shard, Epoch: term.Epoch, LeaseUID: term.LeaseUID, Abandoned: term.Abandoned, Current: current, Permits: permits}, drain, working)
		},
	}
}
