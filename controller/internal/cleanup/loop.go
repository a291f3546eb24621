// Package cleanup runs what happens to workflows after they have finished, for the whole installation.
//
// It decides nothing itself. It follows every workflow that has the completed label, and queues them for two controllers:
// package ttl archives and deletes workflows, and package artifactgc deletes their artifacts. Beside them it runs
// the periodic tasks that expire memoization caches, archived workflows and offloaded nodes, and keep database locks alive.
//
// Clean-up is not sharded. It runs on the replica that owns [Shard], and each hand-over of that shard lists every finished
// workflow again. That is because retentionPolicy counts across shards, and this way finished workflows cost one watch in all.
package cleanup

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/controller/internal/cleanup/artifactgc"
	"oarlock.dev/oarlock/controller/internal/cleanup/ttl"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/persistence/memo"
	"oarlock.dev/oarlock/controller/internal/replica/databases"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/replica/settings"
	"oarlock.dev/oarlock/controller/internal/replica/supervisor"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// Shard is the shard whose owner runs the Loop.
	Shard = 0
	// workers is how many workflows of each namespace are archived or deleted at once.
	workers = 8
	// checkEvery is how often the Loop looks for changed settings, and how long it pauses before it starts over.
	checkEvery = time.Second
)

// A Loop is one replica's clean-up. It is kept from one term of Shard to the next.
type Loop struct {
	Settings   *settings.Store
	Archive    *databases.Archive
	LockTables *databases.LockTables
	Memos      memo.Caches

	// listWhole is set once the metadata of finished workflows has proved too little to tell their TTLs.
	listWhole atomic.Bool
}

// Run cleans up for one term of Shard, until ctx ends.
func (l *Loop) Run(ctx context.Context, shardLocks *locks.ShardLocks, s supervisor.Supervisor) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := l.runUntilRelist(ctx, shardLocks, s); err != nil && ctx.Err() == nil {
			s.Log.Warn("Finished workflows will be listed again", "error", err)
		}
	}, checkEvery)
}

// runUntilRelist starts the controllers afresh, and feeds them until the finished workflows have to be listed again.
// That is when the watch fails, when the TTL controller asks for it, or when the settings of clean-up change.
func (l *Loop) runUntilRelist(ctx context.Context, shardLocks *locks.ShardLocks, s supervisor.Supervisor) error {
	cfg, source := l.Settings.Config(), l.Settings.Source()
	policy := newPolicy(cfg)
	options := ttl.Options{
		API: source.Kube, Retention: cfg.Retention, Propagation: cfg.Switches.DeletePropagation,
		Refused: s.Events.AnnounceRefusal, Now: time.Now, Log: s.Log,
	}
	if cfg.Persistence != nil && cfg.Persistence.Archive {
		options.Archive = l.Archive
	}
	artifacts := &artifactgc.Controller{
		API: source.Kube, Offloads: l.Archive, Config: l.Settings.Config, Announce: s.Events.Announce, Now: time.Now, Log: s.Log,
	}
	f := follower{source: source, ttl: ttl.New(options)}

	ctx, stop := context.WithCancel(ctx)
	f.ttlQueue = openQueue(ctx, s, supervisor.TTL, func(ctx context.Context, key store.Key) time.Time {
		// Nothing may be deleted under settings that have been replaced, so this does not wait for the poll below.
		if !policy.holdsIn(l.Settings.Config()) {
			stop()
			return time.Time{}
		}
		return f.ttl.Reconcile(ctx, key)
	})
	f.artifactQueue = openQueue(ctx, s, supervisor.ArtifactGC, artifacts.Reconcile)
	stopGauges := metrics.RegisterCollector(func(reading metrics.Reading) { f.ttlQueue.CollectGauges(reading) })

	var group sync.WaitGroup
	l.startPeriodicTasks(ctx, &group, cfg, shardLocks, s.Log)
	group.Go(func() {
		defer stop()
		const immediate = false
		err := wait.PollUntilContextCancel(ctx, checkEvery, immediate, func(context.Context) (bool, error) {
			return f.ttl.NeedsRelist() || !policy.holdsIn(l.Settings.Config()), nil
		})
		if err == nil && f.ttl.Overflowed() {
			l.listWhole.Store(true)
		}
	})
	err := f.follow(ctx, &group, l.listWhole.Load())
	if ctx.Err() != nil {
		err = nil
	}
	stop()
	f.artifactQueue.Close()
	stopGauges()
	f.ttlQueue.Close()
	group.Wait()
	return err
}

// openQueue returns a queue with workers of its own, so that clean-up never takes one from a running workflow.
func openQueue(ctx context.Context, s supervisor.Supervisor, loop supervisor.Loop, reconcile supervisor.Reconcile) *queue.Queue {
	q := queue.NewPool(loop.Queue, workers).NewQueue()
	q.Open(func(key store.Key) time.Time {
		next, _ := s.Run(ctx, loop, key, reconcile)
		return next
	})
	return q
}

// policy is the settings of clean-up that the controllers and periodic tasks were last started under.
type policy struct {
	// latest is the newest Config that is known to have those settings. It spares comparing one Config twice.
	latest atomic.Pointer[config.Config]
}

func newPolicy(cfg *config.Config) *policy {
	p := &policy{}
	p.latest.Store(cfg)
	return p
}

// holdsIn reports whether cfg has the same settings of clean-up. It may be called concurrently.
func (p *policy) holdsIn(cfg *config.Config) bool {
	known := p.latest.Load()
	if cfg == known {
		return true
	}
	same := reflect.DeepEqual(cfg.Retention, known.Retention) && reflect.DeepEqual(cfg.Persistence, known.Persistence) &&
		reflect.DeepEqual(cfg.Synchronization, known.Synchronization)
	if same {
		p.latest.Store(cfg)
	}
	return same
}
