package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/controller/internal/replica/host"
	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
	"oarlock.dev/oarlock/internal/backoff"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/peers"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/shard"
)

var startBackoff = backoff.Exponential{First: 50 * time.Millisecond, Max: 2 * time.Second}

const (
	// A try gets tryTimeout, and that much again for each that has run out of time, up to longestTry.
	tryTimeout = 8 * time.Second
	longestTry = time.Minute
)

// errWrongShards is the one thing missing that waiting would not mend.
var errWrongShards = errors.New("wrong shard count")

// A process is a replica's parts. Start-up fills them in as they become available.
type process struct {
	Options
	clients clients
	board   *board
	// watchdog outlasts each host, as a pass that hangs does.
	watchdog *watchdog.Watchdog

	extraTime  time.Duration
	etcd       *clientv3.Client
	host       *host.Host
	instanceID string
	duty       duty
	maxLists   int
	// latest is the host for gossip's goroutines to ask, since each duty has its own.
	latest atomic.Pointer[host.Host]
	gossip peers.Gossip
}

// start returns once a try finds all that the replica needs, or ctx ends.
func (p *process) start(ctx context.Context, try func(context.Context) error) error {
	delays := startBackoff.Start()
	for {
		err := try(ctx)
		switch {
		case err == nil || ctx.Err() != nil:
			return nil
		case errors.Is(err, errWrongShards):
			return err
		}
		p.board.lack(strings.ReplaceAll(err.Error(), "\n", "; "))
		sleep.For(ctx, delays.Step())
	}
}

// tryStart looks at etcd and Kubernetes side by side, so that one try names all that is missing.
func (p *process) tryStart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, min(tryTimeout+p.extraTime, longestTry))
	defer cancel()
	var etcdErr error
	var etcd sync.WaitGroup
	etcd.Go(func() { etcdErr = p.connectEtcd(ctx) })
	err := p.prepareHost(ctx)
	if err == nil && p.gossip == nil {
		err = p.startGossip(ctx)
	}
	if ctx.Err() != nil {
		p.extraTime += tryTimeout
	}
	etcd.Wait()
	return errors.Join(err, etcdErr)
}

func (p *process) prepareHost(ctx context.Context) error {
	served, err := servedResources(ctx, p.clients.own)
	if err != nil {
		return fmt.Errorf("the API server at %s: %w", p.REST.Host, err)
	}
	p.readServerVersion(ctx)
	needs := p.needs()
	if err := errors.Join(checkCRDs(served, needs), checkRights(ctx, p.clients.own, needs), p.takeFirstDuty(ctx)); err != nil {
		return err
	}
	return p.loadHost(ctx)
}

func (p *process) loadHost(ctx context.Context) (err error) {
	if p.host == nil {
		settings := p.settings()
		settings.Finishing = p.duty.release == install.Finishing
		p.host, err = host.New(host.Options{
			REST:          p.clients.rest,
			HTTP:          p.clients.work,
			Replica:       p.Name,
			Shards:        p.Shards,
			Namespace:     p.ManagedNamespace,
			ArgoNamespace: p.ArgoNamespace,
			ConfigMap:     p.ConfigMap,
			Settings:      settings,
			Workers:       p.Workers,
			Watchdog:      p.watchdog,
			MaxLists:      p.maxLists,
			Log:           p.Log,
		})
		if err != nil {
			return err
		}
		p.latest.Store(p.host)
	}
	p.instanceID, err = p.host.LoadConfig(ctx)
	return err
}

func (p *process) takeFirstDuty(ctx context.Context) error {
	first, err := p.readDuty(ctx)
	if err != nil {
		return err
	}
	if p.duty == (duty{}) && p.Shards != 0 && p.Shards != first.shards {
		return fmt.Errorf("%w: this replica has %d, but ConfigMap %s/%s records %d", errWrongShards, p.Shards, p.Namespace, install.ConfigMap, first.shards)
	}
	p.assume(first)
	return nil
}

func (p *process) startGossip(ctx context.Context) error {
	keys, err := gossipKeys(ctx, p.clients.own.Secrets(p.Namespace))
	if err != nil {
		return err
	}
	gossip, err := shard.StartGossip(shard.GossipOptions{
		Name:    p.Name,
		Address: p.GossipAddress,
		Label:   "oarlock/" + p.Namespace,
		Keys:    keys,
		Load:    func() int { return p.latest.Load().Load() },
		Log:     p.Log,
	})
	if err == nil {
		p.gossip = gossip
		p.board.attach(gossip)
	}
	return err
}

func (p *process) close() {
	if p.gossip != nil {
		if err := p.gossip.Close(); err != nil {
			p.Log.Warn("Gossip did not stop cleanly", "error", err)
		}
	}
	if p.etcd != nil {
		p.etcd.Close()
	}
}
