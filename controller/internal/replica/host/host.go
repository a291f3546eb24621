package host

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"oarlock.dev/oarlock/controller/internal/cleanup"
	"oarlock.dev/oarlock/controller/internal/cron"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/persistence/memo"
	"oarlock.dev/oarlock/controller/internal/pod/image"
	"oarlock.dev/oarlock/controller/internal/reconciler/observe"
	"oarlock.dev/oarlock/controller/internal/replica/baselines"
	"oarlock.dev/oarlock/controller/internal/replica/databases"
	"oarlock.dev/oarlock/controller/internal/replica/diagnostics"
	"oarlock.dev/oarlock/controller/internal/replica/events"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/replica/settings"
	"oarlock.dev/oarlock/controller/internal/replica/supervisor"
	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/shard"
)

// Options say what a Host serves.
type Options struct {
	// Settings must have been loaded.
	Settings *settings.Store
	Replica  string
	Shards   int
	// Workers is how many workflows of each namespace may be reconciled at once.
	Workers int
	// Watchdog belongs to the process, since a reconcile that hangs outlasts a Host.
	Watchdog *watchdog.Watchdog
	// MaxLists, unless zero, bounds the lists that starting shards have in flight at once. The clean-up then has one more.
	MaxLists int
	// ShardedWatches says that the API server heeds a shardSelector.
	ShardedWatches bool
	// UpSince is when the replica began to start in its present mode. CronWorkflows use it to tell a backlog from an outage.
	UpSince time.Time
	Log     *slog.Logger
}

// A Host holds what the shards of one replica share. Call Run and SendEvents once, and beside them RunShard for each term.
type Host struct {
	options    Options
	source     informer.Source
	active     activeShards
	workers    *queue.Pool
	starts     shardStarts
	intake     *intake
	crons      *crons
	env        *environment
	archive    *databases.Archive
	lockTables *databases.LockTables
	memos      memo.Caches
	baselines  *baselines.Finder
	cleanUp    *cleanup.Loop

	diagnostics *diagnostics.Reader
}

// New returns a Host that has made no request yet.
func New(o Options) *Host {
	source, client := o.Settings.Source(), o.Settings.Kube.Core()
	h := &Host{
		options:    o,
		source:     source,
		active:     make(activeShards, o.Shards),
		workers:    queue.NewPool(metrics.WorkflowQueue, o.Workers),
		archive:    &databases.Archive{Settings: o.Settings},
		lockTables: &databases.LockTables{Settings: o.Settings},
		memos:      memo.Caches{ConfigMaps: client.ConfigMaps(o.Settings.Flags.ArgoNamespace), Settings: o.Settings.ConfigMap},
	}
	h.env = &environment{
		Store:  o.Settings,
		images: image.NewResolver(client),
		events: events.NewSender(client, o.Replica, o.Log),
	}
	h.intake = &intake{
		source: source, active: h.active, sharded: o.ShardedWatches, catchUps: informer.NewListLimit(1), lists: informer.NewListLimit(o.MaxLists),
	}
	h.crons = &crons{
		source: source, active: h.active, workers: queue.NewPool(metrics.CronQueue, cronWorkers),
		options: cron.Options{API: source.Kube, Cache: cron.NewCache(), Env: h.env, Zone: time.Local, UpSince: o.UpSince},
	}
	h.diagnostics = diagnostics.NewReader(client, o.Log)
	h.baselines = baselines.NewFinder(source, h.archive)
	h.cleanUp = cleanup.New(cleanup.Options{
		Settings: o.Settings, Shards: o.Shards, InNoShard: notInShardsBelow(o.Shards), Lists: informer.NewListLimit(min(o.MaxLists, 1)),
		Archive: h.archive, LockTables: h.lockTables, Memos: h.memos,
	})
	return h
}

// Run keeps the watches that the shards share until ctx ends.
func (h *Host) Run(ctx context.Context) {
	defer h.archive.Close()
	defer h.lockTables.Close()
	stopGauges := metrics.RegisterCollector(func(reading metrics.Reading) {
		reading.Add(metrics.WorkersLimit, float64(h.workers.Limit()))
		h.active.collectLockGauges(reading)
		h.active.collectWaits(reading, h.env.Now())
		h.crons.collectGauges(reading)
	})
	defer stopGauges()

	var group sync.WaitGroup
	h.options.Settings.Watch(ctx, &group, h.active.limitChanged)
	h.intake.start(ctx, &group)
	h.crons.watch(ctx, &group)
	h.baselines.Start(ctx, &group)
	h.crons.follow(h.env.templates.informer(ctx, h.source, store.WorkflowTemplates)).Start(ctx, &group)
	// A namespaced installation may not watch these, so it reads each when it is needed.
	if h.options.Settings.ManagedNamespace == "" {
		everywhere := informer.Source{Kube: h.source.Kube}
		h.crons.follow(h.env.clusterTemplates.informer(ctx, everywhere, store.ClusterWorkflowTemplates)).Start(ctx, &group)
	}
	group.Go(func() { h.diagnostics.Run(ctx) })
	group.Go(func() { h.cleanUp.Run(ctx, h.supervisor(h.options.Log)) })
	waitForGroup(ctx, &group)
}

func (h *Host) supervisor(log *slog.Logger) supervisor.Supervisor {
	return supervisor.Supervisor{Watchdog: h.options.Watchdog, API: h.source.Kube, Events: h.env.events, Log: log}
}

// SetWorkers changes how many workflows of each namespace may be reconciled at once.
func (h *Host) SetWorkers(n int) { h.workers.SetLimit(n) }

// Workflows returns how many workflows the replica holds.
func (h *Host) Workflows() (n int) {
	for _, s := range h.active.all() {
		n += s.reconciler.Workflows()
	}
	return n
}

// stopGrace is how long cancelled work is waited for. It can write nothing more, so it is safe to leave behind.
const stopGrace = 250 * time.Millisecond

// waitForGroup waits for a group that works under ctx. It reports false if the group is still running stopGrace after ctx has ended.
func waitForGroup(ctx context.Context, group *sync.WaitGroup) bool {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	if sleep.Until(ctx, done) {
		return true
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	return sleep.Until(grace, done)
}

// activeShards holds the shards that this replica has a term of. The shared informers find each object's reconciler through it.
// It has an element for each of the installation's shards, by number.
type activeShards []atomic.Pointer[activeShard]

func (a activeShards) add(s *activeShard) { a[s.term.Shard].Store(s) }

// remove leaves a later term of the same shard in place.
func (a activeShards) remove(s *activeShard) { a[s.term.Shard].CompareAndSwap(s, nil) }

// get returns nil if the replica has no term of that shard, or if there is no such shard.
func (a activeShards) get(number int) *activeShard {
	if number < 0 || number >= len(a) {
		return nil
	}
	return a[number].Load()
}

func (a activeShards) all() (active []*activeShard) {
	for number := range a {
		if s := a.get(number); s != nil {
			active = append(active, s)
		}
	}
	return active
}

// shardOf returns the number of the shard that an object belongs to.
func (a activeShards) shardOf(key store.Key) int { return shard.Of(string(key.UID), len(a)) }

// limitChanged wakes the workflows of a namespace, or of all for "". Those that run must be
// counted against the new limit on parallelism, and those that wait may be free to start.
func (a activeShards) limitChanged(namespace string) {
	for _, s := range a.all() {
		if namespace == "" {
			s.wake(s.reconciler.Known())
		} else {
			s.wake(s.reconciler.KnownIn(namespace))
		}
	}
}

func (a activeShards) collectWaits(reading metrics.Reading, now time.Time) {
	totals := observe.WaitTotals{}
	for _, s := range a.all() {
		s.reconciler.AddWaits(totals)
	}
	totals.Collect(reading, now)
}

func (a activeShards) collectLockGauges(reading metrics.Reading) {
	var all []*locks.ShardLocks
	for _, s := range a.all() {
		all = append(all, s.term.Permits)
	}
	locks.CollectGauges(reading, all)
}
