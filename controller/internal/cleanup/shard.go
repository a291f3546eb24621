package cleanup

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"oarlock.dev/oarlock/controller/internal/cleanup/artifactgc"
	"oarlock.dev/oarlock/controller/internal/cleanup/ttl"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/replica/supervisor"
	"oarlock.dev/oarlock/controller/internal/store"
)

// commonShard is the shard whose owner also does what belongs to no shard.
const commonShard = 0

// A Shard is the clean-up of one term of one shard. Start the informer that ShareWatch returns, and call Run once that has listed.
type Shard struct {
	loop     *Loop
	number   int
	label    string
	follower *follower
}

// ForShard returns the clean-up for a new term of a shard.
func (l *Loop) ForShard(number int) *Shard {
	label := store.InShard(number)
	own := selection{l.source.Selector(completed, label), store.MetadataOnly}
	return &Shard{loop: l, number: number, label: label, follower: l.newFollower(own)}
}

func (l *Loop) newFollower(selections ...selection) *follower {
	return &follower{source: l.source, lists: l.Lists, selections: selections}
}

// ShareWatch takes the informer of the shard's unfinished workflows, and widens its watch to the finished ones.
// The API server charges every write for each watch, whatever it selects, so this is cheaper than a second one.
//
// The informer's list stays as it is, and so does what its handlers are told: a workflow that finishes goes to OnDelete.
// Until the finished workflows have been listed, OnDelete may also be told of one that had finished before.
func (s *Shard) ShareWatch(unfinished informer.Informer[*store.Object]) informer.Informer[*store.Object] {
	i := unfinished
	i.Watch = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.LabelSelector = s.loop.source.Selector(s.label)
		return unfinished.Watch(ctx, options)
	}
	i.OnList = func(all []*store.Object, at store.Version) {
		s.follower.endRound()
		unfinished.OnList(all, at)
	}
	i.OnUpdate = func(wf *store.Object) {
		if wasFinished := s.follower.changed(change{wf: wf}); !isCompleted(wf) {
			unfinished.OnUpdate(wf)
		} else if !wasFinished {
			unfinished.OnDelete(wf)
		}
	}
	i.OnDelete = func(wf *store.Object) {
		s.follower.changed(change{wf: wf, gone: true})
		// The event has the workflow as it was before the change.
		if !isCompleted(wf) {
			unfinished.OnDelete(wf)
		}
	}
	return i
}

// Run cleans up until ctx, which is the term's, ends.
func (s *Shard) Run(ctx context.Context, shardLocks *locks.ShardLocks, sup supervisor.Supervisor) {
	l := s.loop
	l.connections.addShard(ctx)
	defer l.joinRetention(ctx, s.number)()
	var group sync.WaitGroup
	if s.number == commonShard {
		group.Go(func() { l.runStrays(ctx, sup) })
		group.Go(func() { l.runPeriodicTasks(ctx, shardLocks, sup.Log) })
	}
	l.cleanUp(ctx, s.follower, l.Shards, sup)
	group.Wait()
}

// cleanUp sees to the archive, the TTLs and the artifacts of the workflows that f follows, until ctx ends.
// shards is for ttl.Options.
func (l *Loop) cleanUp(ctx context.Context, f *follower, shards int, s supervisor.Supervisor) {
	archives := func(cfg *config.Config) bool { return cfg.Persistence != nil && cfg.Persistence.Archive }
	artifacts := &artifactgc.Controller{
		API: l.source.Kube, Offloads: l.Archive, Config: l.Settings.Config, Announce: s.Events.Announce, Now: time.Now, Log: s.Log,
	}
	l.repeat(ctx, func(cfg *config.Config) any { return archives(cfg) }, func(ctx context.Context, p *policy) {
		options := ttl.Options{Shards: shards}
		if archives(p.latest.Load()) {
			options.Archive = l.archiver
		}
		c := l.newControllers(options, s)
		c.artifactQueue = l.artifactWorkers.NewQueue()
		ctx, cancel := context.WithCancel(ctx)
		open(ctx, c.ttlQueue, s, supervisor.TTL, c.ttl.Reconcile)
		open(ctx, c.artifactQueue, s, supervisor.ArtifactGC, artifacts.Reconcile)
		defer metrics.RegisterCollector(func(reading metrics.Reading) {
			if c.listed.Load() {
				c.phases.collectGauges(reading)
			}
		})()
		c.run(ctx, cancel, f, s)
		if c.ttl.Overflowed() {
			// Metadata has proved too little to tell the TTLs.
			for i := range f.selections {
				f.selections[i].whole = true
			}
		}
	})
}

func open(ctx context.Context, q *queue.Queue, s supervisor.Supervisor, loop supervisor.Loop, reconcile supervisor.Reconcile) {
	q.Open(func(key store.Key) time.Time {
		next, _ := s.Run(ctx, loop, key, reconcile)
		return next
	})
}
