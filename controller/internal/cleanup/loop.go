package cleanup

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/controller/internal/cleanup/ttl"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/persistence/memo"
	"oarlock.dev/oarlock/controller/internal/replica/databases"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/replica/settings"
	"oarlock.dev/oarlock/controller/internal/replica/supervisor"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// workers is how many workflows of each namespace a replica archives or deletes at once.
	workers = 8
	// pause is how long a part of the clean-up waits before it starts over.
	pause = time.Second
)

// Options say what a Loop works with.
type Options struct {
	// Settings must have been loaded.
	Settings *settings.Store
	Shards   int
	// InNoShard is the label requirement that selects the workflows with no valid shard label.
	InNoShard  string
	Lists      informer.ListLimit
	Archive    *databases.Archive
	LockTables *databases.LockTables
	Memos      memo.Caches
}

// A Loop is one replica's clean-up. Call Run once, and beside it [Shard.Run] for each term.
type Loop struct {
	Options
	source informer.Source
	// Clean-up has workers of its own, so that it never takes one from a running workflow.
	ttlWorkers, artifactWorkers *queue.Pool
	connections                 connections
	archiver                    *ttl.Archiver
	// terms has an element for each shard. It holds the context of the replica's term of that shard, or nil.
	terms []atomic.Pointer[context.Context]
	// retention is nil unless there is a retentionPolicy.
	retention atomic.Pointer[controllers]
}

// New returns a Loop that has made no request yet.
func New(o Options) *Loop {
	l := &Loop{
		Options: o, source: o.Settings.Source(),
		ttlWorkers: queue.NewPool(supervisor.TTL.Queue, workers), artifactWorkers: queue.NewPool(supervisor.ArtifactGC.Queue, workers),
		connections: newConnections(o.Archive, o.Shards), terms: make([]atomic.Pointer[context.Context], o.Shards),
	}
	l.archiver = &ttl.Archiver{Archive: l.connections}
	return l
}

// repeat calls run again and again until ctx ends. The context of each call ends when the given part of the settings changes.
func (l *Loop) repeat(ctx context.Context, part func(*config.Config) any, run func(context.Context, *policy)) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		cfg, replaced := l.Settings.Current()
		p := newPolicy(cfg, part)
		ctx, stop := context.WithCancel(ctx)
		var group sync.WaitGroup
		group.Go(func() {
			defer stop()
			for p.holdsIn(cfg) && sleep.Until(ctx, replaced) {
				cfg, replaced = l.Settings.Current()
			}
		})
		run(ctx, p)
		stop()
		group.Wait()
	}, pause)
}
