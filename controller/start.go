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

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/replica/host"
	"oarlock.dev/oarlock/controller/internal/replica/settings"
	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/backoff"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/peers"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/shard"
)

var startBackoff = backoff.Exponential{First: 50 * time.Millisecond, Max: 2 * time.Second}

// A try at starting gets tryTimeout, and that much again for each earlier try that ran out of time, up to longestTry.
const (
	tryTimeout = 8 * time.Second
	longestTry = time.Minute
)

// errWrongShards is the one failure to start that waiting would not mend.
var errWrongShards = errors.New("wrong shard count")

// A process holds the parts of a replica.
type process struct {
	Options
	clients clients
	status  *statusTracker
	// watchdog outlasts each mode, as a reconcile that hangs does.
	watchdog *watchdog.Watchdog
	// desired is the desired state as it was last read.
	desired atomic.Pointer[install.DesiredState]
	// eventSenders outlast their modes, so that one namespace's slow Events do not hold the next mode up.
	eventSenders sync.WaitGroup
	// moveDue says that the desired state or the status may ask for a step of a move.
	moveDue   sleep.WakeUp
	simulated bool

	// Start-up fills these in as they become available. A later try keeps what an earlier one got.
	extraTime time.Duration
	etcd      *clientv3.Client
	gossip    peers.Gossip
	maxLists  int
	// shardedWatches says that the API server can select objects by the hash of their UID.
	shardedWatches bool

	// These are made afresh for each mode. host is atomic because gossip's goroutines ask it for the load.
	mode     mode
	settings *settings.Store
	upSince  time.Time
	host     atomic.Pointer[host.Host]
}

func newProcess(o Options) (*process, error) {
	if err := o.complete(); err != nil {
		return nil, err
	}
	for _, warning := range config.VariableWarnings(o.Getenv) {
		o.Log.Warn(warning)
	}
	clients, err := newClients(o)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	moveDue := sleep.NewWakeUp()
	return &process{
		Options: o, clients: clients, status: newStatusTracker(o.Name, o.Log, moveDue.Send), watchdog: watchdog.New(o.HangTimeout), moveDue: moveDue,
	}, nil
}

// retry calls try until it succeeds or ctx ends, and meanwhile shows why it fails. Its only error is errWrongShards.
func (p *process) retry(ctx context.Context, try func(context.Context) error) error {
	delays := startBackoff.Start()
	for {
		err := try(ctx)
		switch {
		case err == nil || ctx.Err() != nil:
			return nil
		case errors.Is(err, errWrongShards):
			return err
		}
		p.status.cannotStart(strings.ReplaceAll(err.Error(), "\n", "; "))
		sleep.For(ctx, delays.Step())
	}
}

// tryStart checks etcd and Kubernetes side by side, so that one try names all that is missing.
func (p *process) tryStart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, min(tryTimeout+p.extraTime, longestTry))
	defer cancel()
	var etcdErr error
	var etcd sync.WaitGroup
	etcd.Go(func() { etcdErr = p.connectEtcd(ctx) })
	err := p.checkKubernetes(ctx)
	if err == nil {
		err = p.loadSettings(ctx)
	}
	if err == nil {
		p.shardedWatches = p.settings.Kube.ServesShards(ctx, p.ArgoNamespace)
	}
	if err == nil && p.gossip == nil {
		err = p.startGossip(ctx)
	}
	if ctx.Err() != nil {
		p.extraTime += tryTimeout
	}
	etcd.Wait()
	return errors.Join(err, etcdErr)
}

// checkKubernetes names every CRD and permission that is missing, and reads the first mode.
func (p *process) checkKubernetes(ctx context.Context) error {
	served, err := servedResources(ctx, p.clients.own)
	if err != nil {
		return fmt.Errorf("the API server at %s: %w", p.REST.Host, err)
	}
	p.readServerVersion(ctx)
	needed := p.permissions()
	crdErr := checkCRDs(served, needed)
	permissionErr := checkPermissions(ctx, p.clients.own, needed)
	return errors.Join(crdErr, permissionErr, p.readFirstMode(ctx))
}

// readFirstMode checks --shards against the first shard count that it reads. After that, a reshard may change the count.
func (p *process) readFirstMode(ctx context.Context) error {
	first, err := p.readMode(ctx)
	if err != nil {
		return err
	}
	if p.mode == (mode{}) && p.Shards != 0 && p.Shards != first.shards {
		return fmt.Errorf("%w: this replica has %d, but ConfigMap %s/%s records %d",
			errWrongShards, p.Shards, p.Namespace, install.ConfigMap, first.shards)
	}
	p.setMode(first)
	return nil
}

func (p *process) loadSettings(ctx context.Context) error {
	if p.settings == nil {
		kube, err := store.NewKube(p.clients.rest, p.clients.work)
		if err != nil {
			return err
		}
		flags := p.flags
		flags.Finishing = p.mode.handBack == install.Finishing
		flags.Sides = p.mode.split.ForOarlock()
		p.settings = &settings.Store{
			Kube: kube, Flags: flags, ConfigMap: p.ConfigMap, Required: p.namesConfigMap(), ManagedNamespace: p.ManagedNamespace, Log: p.Log,
		}
		p.upSince = time.Now()
	}
	return p.settings.Load(ctx)
}

func (p *process) startGossip(ctx context.Context) error {
	keys, err := gossipKeys(ctx, p.clients.own.Secrets(p.Namespace))
	if err != nil {
		return err
	}
	gossip, err := shard.StartGossip(shard.GossipOptions{
		Name: p.Name, Address: p.GossipAddress, Label: "oarlock/" + p.Namespace, Keys: keys, Load: p.load, HeavyShard: p.heavyShard, Log: p.Log,
	})
	if err == nil {
		p.gossip = gossip
		p.status.gossip.Store(gossip)
	}
	return err
}

// load returns how many workflows the replica holds.
func (p *process) load() int {
	if h := p.host.Load(); h != nil {
		return h.Workflows()
	}
	return 0
}

func (p *process) heavyShard() (number int, heavy bool) {
	if h := p.host.Load(); h != nil {
		return h.HeavyShard()
	}
	return 0, false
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
