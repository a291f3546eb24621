package cleanup

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/persistence/archive"
	"oarlock.dev/oarlock/internal/sleep"
)

// retryAfter is how soon a periodic task that failed is tried again.
const retryAfter = 10 * time.Second

func cleanUpSettings(cfg *config.Config) any {
	return []any{cfg.Retention, cfg.Persistence, cfg.Synchronization}
}

// runPeriodicTasks runs the tasks until ctx ends, and starts them afresh when the settings of clean-up change.
func (l *Loop) runPeriodicTasks(ctx context.Context, own *locks.ShardLocks, log *slog.Logger) {
	l.repeat(ctx, cleanUpSettings, func(ctx context.Context, p *policy) {
		var group sync.WaitGroup
		l.startPeriodicTasks(ctx, &group, p.latest.Load(), own, log)
		<-ctx.Done()
		group.Wait()
	})
}

// startPeriodicTasks runs each task once at the start too, since the shard may change owners more often than the task is due.
// A period of zero turns a task off.
func (l *Loop) startPeriodicTasks(ctx context.Context, group *sync.WaitGroup, cfg *config.Config, own *locks.ShardLocks, log *slog.Logger) {
	every := func(period time.Duration, what string, task func() error) {
		group.Go(func() {
			for delay := time.Duration(0); period > 0 && sleep.For(ctx, delay); {
				delay = period
				if err := task(); err != nil && ctx.Err() == nil {
					log.Warn("Clean-up will be tried again", "of", what, "error", err)
					delay = min(period, retryAfter)
				}
			}
		})
	}
	every(cfg.Upkeep.CachePeriod, "memoization caches", func() error {
		return l.Memos.DeleteExpired(ctx, time.Now().Add(-cfg.Upkeep.CacheIdle))
	})
	if cfg.Synchronization != nil {
		every(cfg.Synchronization.Period(), "database locks", func() error { return l.syncDatabaseLocks(ctx, own) })
	}
	if cfg.Persistence == nil {
		return
	}
	every(cfg.Upkeep.ArchivePeriod, "the archive", func() error {
		return l.Archive.Use(func(db *archive.Archive) error { return db.Expire(ctx, time.Now()) })
	})
	// This also creates the tables, which Argo Server needs before the first workflow ends.
	every(cfg.Upkeep.OffloadPeriod, "offloaded nodes", func() error {
		return l.Archive.Use(func(db *archive.Archive) error {
			return db.DeleteUnusedNodes(ctx, cfg.Upkeep.OffloadTTL, l.Settings.Kube)
		})
	})
}

// syncDatabaseLocks writes the installation's heartbeat, and makes its rows in the database agree with etcd.
func (l *Loop) syncDatabaseLocks(ctx context.Context, own *locks.ShardLocks) error {
	tables, err := l.LockTables.Open()
	if err == nil {
		err = tables.Heartbeat(ctx)
	}
	if err == nil {
		err = own.SyncDatabase(ctx)
	}
	if errors.Is(err, locks.ErrBehind) {
		return nil
	}
	return err
}
