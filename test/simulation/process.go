package simulation

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/internal/apimodel"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/peers"
	"oarlock.dev/oarlock/shard"
)

const (
	argoConfigMap = "workflow-controller-configmap"
	// shardLeases is how the names of the shards' Leases begin.
	shardLeases = "oarlock-shard-"
	// leaseSeconds is what the replicas ask of etcd.
	leaseSeconds = 4
	// These are the defaults of oarlock-controller.
	writeTimeout, maxWriteTimeout = 5 * time.Second, 65 * time.Second
)

// A process is a client, or one run of a replica from its start to its exit.
type process struct {
	// name is unique in a run. replicaName stays the same when a replica restarts, and is empty for a client.
	name, replicaName string
	api, etcd         *endpoint
	gossip            *gossip

	ctx  context.Context
	quit context.CancelFunc
	// killed is closed when the process can no longer send or receive.
	killed chan struct{}
	dead   bool

	pausedUntil time.Time
	// Until clockStartsAt the process's clock is stopped, so its lease seems not to run out. Until misledUntil it cannot
	// know that it has lost its lease, so checkLease excuses it.
	clockStartsAt, misledUntil time.Time
	// unsure is set once the process has sent a write and not learned the outcome.
	unsure bool
}

func (w *world) newProcess(name string) *process {
	p := &process{name: name, killed: make(chan struct{})}
	p.ctx, p.quit = context.WithCancel(context.Background())
	p.api, p.etcd = &endpoint{world: w, process: p}, &endpoint{world: w, process: p}
	w.everyone = append(w.everyone, p)
	return p
}

// spawn runs a client's work, which the run waits for, and then gives its error to done.
func (w *world) spawn(p *process, work func(context.Context) error, done func(error)) {
	w.required++
	w.processes.Go(func() {
		err := work(p.ctx)
		p.api.post(func() {
			w.required--
			done(err)
		})
	})
}

func (p *process) kill() {
	if !p.dead {
		p.dead = true
		close(p.killed)
		p.quit()
	}
}

// replica returns the replica's process that has this name, or nil if the name is not a replica's.
func (w *world) replica(name string) *process {
	for _, p := range w.replicas {
		if p.name == name {
			return p
		}
	}
	return nil
}

// install makes what a cluster has before the first replica starts.
func (w *world) install() {
	settings := map[string]string{
		"nodeEvents": "enabled: false", "workflowEvents": "enabled: " + strconv.FormatBool(w.plan.Events),
		"failedPodRestart": "enabled: " + strconv.FormatBool(w.plan.RestartsPods),
	}
	if c := w.plan.SharedLimit; c.Limit > 0 && !c.isLock() {
		settings[c.Kind] = strconv.Itoa(c.Limit)
	}
	w.createConfigMap(home, install.ConfigMap, map[string]string{install.ShardsKey: strconv.Itoa(w.plan.Shards)})
	w.desired.counts = []int{w.plan.Shards}
	if w.plan.ArchivesLogs {
		settings["artifactRepository"] = "{archiveLogs: true, s3: {endpoint: store, bucket: logs}}"
	}
	w.createConfigMap(home, argoConfigMap, settings)
}

func (w *world) must(_ apimodel.Object, err error) {
	if err != nil {
		w.fail(soundModel, "%v", err)
	}
}

func (w *world) startReplica(replicaName string) {
	p := w.newProcess(replicaName + "#" + strconv.Itoa(len(w.replicas)))
	p.replicaName, p.gossip = replicaName, &gossip{id: p.name, changed: make(chan struct{}, 1)}
	w.replicas = append(w.replicas, p)
	w.Trace.note(ordinary, "%s starts", p.name)

	etcd := w.etcd.Client(p.name, p.etcd)
	etcd.Lease = driftingLease{etcd.Lease, p}
	options := controller.Options{
		REST: w.api.Config(p.name, p.api), Name: replicaName, Namespace: home, ConfigMap: argoConfigMap,
		// With fewer workers than workflows, Go's scheduler would choose which waits.
		Workers: maxWorkflows, WriteTimeout: writeTimeout, MaxWriteTimeout: maxWriteTimeout,
		Etcd: controller.EtcdOptions{Endpoints: []string{"etcd.invalid"}}, GossipAddress: "gossip.invalid:0",
		Pods: controller.PodOptions{HelperImage: "helper"},
		Log:  slog.New(slog.NewTextHandler(errorLog{p.api}, &slog.HandlerOptions{Level: slog.LevelError})),
	}
	w.processes.Go(func() {
		if err := controller.RunSimulated(p.ctx, options, peers.Access{Etcd: etcd, Gossip: p.gossip}); err != nil {
			panic(err) // It fails only for a fault in these options.
		}
	})
}

// errorLog fails the run if a replica logs at the level Error. That level is for bugs and bad settings, not for outages.
type errorLog struct{ via *endpoint }

func (l errorLog) Write(record []byte) (int, error) {
	text := strings.TrimSpace(string(record))
	l.via.post(func() { l.via.world.fail(noErrors, "%s logged %s", l.via.name, text) })
	return len(record), nil
}

// driftingLease imitates a replica whose clock has stopped. All replicas share the bubble's clock, so it fakes successful
// renewals instead, which has the same effect: the replica's deadline keeps moving away.
type driftingLease struct {
	clientv3.Lease
	*process
}

func (l driftingLease) KeepAliveOnce(ctx context.Context, id clientv3.LeaseID) (*clientv3.LeaseKeepAliveResponse, error) {
	if time.Now().Before(l.clockStartsAt) {
		return &clientv3.LeaseKeepAliveResponse{ID: id, TTL: leaseSeconds}, nil
	}
	return l.Lease.KeepAliveOnce(ctx, id)
}

// gossip stands in for memberlist. It tells a replica only which peers seem lost, whether or not they are.
type gossip struct {
	id      string
	lost    []shard.Peer
	changed chan struct{}
}

func (g *gossip) ID() string               { return g.id }
func (g *gossip) Address() string          { return "" }
func (g *gossip) SetSeeds([]string)        {}
func (g *gossip) SetState(shard.State)     {}
func (g *gossip) Peers() []shard.Peer      { return g.lost }
func (g *gossip) Changed() <-chan struct{} { return g.changed }
func (g *gossip) Close() error             { return nil }

func (g *gossip) lose(id string) {
	g.lost = append(g.lost, shard.Peer{ID: id, LostAt: time.Now()})
	select {
	case g.changed <- struct{}{}:
	default:
	}
}
