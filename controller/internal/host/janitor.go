package host

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/archive"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/gc"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/memo"
	"oarlock.dev/oarlock/controller/internal/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/controller/internal/sweep"
)

// janitorShard is the shard whose owner cleans up for the whole installation. Retention counts
// across shards, and this way finished workflows cost the API server one watch in all.
const janitorShard = 0

const (
	// janitorWorkers is how many workflows of each namespace are archived or deleted at once.
	janitorWorkers = 8
	// janitorPause is how often changed settings are looked for, and how long a failure is rested on.
	janitorPause = time.Second
	// choreRetry is how soon a periodic clean-up that failed is tried again.
	choreRetry = 10 * time.Second
)

func (h *Host) memos() memo.Caches {
	return memo.Caches{ConfigMaps: h.kube.Core().ConfigMaps(h.options.ArgoNamespace)}
}

// runJanitor cleans up until ctx ends.
func (h *Host) runJanitor(ctx context.Context, desk *locks.Desk, log *slog.Logger) {
	for {
		if err := h.cleanUp(ctx, desk, log); err != nil && ctx.Err() == nil {
			log.Warn("Finished workflows will be listed again", "error", err)
		}
		if !pause(ctx, janitorPause) {
			return
		}
	}
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// cleanUp works with one collector until that is exhausted, or the settings change.
func (h *Host) cleanUp(ctx context.Context, desk *locks.Desk, log *slog.Logger) error {
	cfg := h.env.Config()
	options := gc.Options{API: h.kube, Retention: cfg.Retention, Now: time.Now, Log: log}
	if cfg.Persistence != nil && cfg.Persistence.Archive {
		options.Archive = h.persistence
	}
	collector, queue := gc.New(options), newScheduler(metrics.CleanUpQueue, janitorWorkers).newQueue()

	ctx, stop := context.WithCancel(ctx)
	var group sync.WaitGroup
	defer group.Wait()
	defer queue.close()
	defer metrics.Report(queue.report)()
	defer stop()
	outdated := func() bool {
		now := h.env.Config()
		return now != cfg && !reflect.DeepEqual([]any{now.Retention, now.Persistence, now.Synchronization}, []any{cfg.Retention, cfg.Persistence, cfg.Synchronization})
	}
	queue.open(func(key store.Key) time.Time {
		// Nothing is deleted under a policy that has been lifted.
		if outdated() {
			stop()
			return time.Time{}
		}
		return collector.Reconcile(ctx, key)
	})
	sweeper := &sweep.Sweeper{API: h.kube, Offloads: h.persistence, Config: h.env.Config, Now: time.Now, Log: log}
	sweeps := newScheduler(metrics.ArtifactQueue, janitorWorkers).newQueue()
	defer sweeps.close()
	defer stop()
	sweeps.open(func(key store.Key) time.Time { return sweeper.Reconcile(ctx, key) })
	h.startChores(ctx, &group, cfg, desk, log)
	group.Go(func() {
		defer stop()
		for pause(ctx, janitorPause) {
			if collector.Exhausted() || outdated() {
				if collector.Blind() {
					h.listWhole.Store(true)
				}
				return
			}
		}
	})
	if err := h.followFinished(ctx, &group, collector, queue, sweeps); ctx.Err() == nil {
		return err
	}
	return nil
}

// startChores starts what is done by the clock. Each is also done at once, since owners may change more often than it is due.
func (h *Host) startChores(ctx context.Context, group *sync.WaitGroup, cfg *config.Config, desk *locks.Desk, log *slog.Logger) {
	every := func(period time.Duration, what string, do func() error) {
		group.Go(func() {
			for rest := time.Duration(0); period > 0 && pause(ctx, rest); {
				rest = period
				if err := do(); err != nil && ctx.Err() == nil {
					log.Warn("Clean-up will be tried again", "of", what, "error", err)
					rest = min(period, choreRetry)
				}
			}
		})
	}
	every(cfg.Upkeep.CachePeriod, "memoization caches", func() error { return h.memos().Sweep(ctx, time.Now().Add(-cfg.Upkeep.CacheIdle)) })
	if cfg.Synchronization != nil && cfg.Synchronization.PostgreSQL != nil {
		every(cfg.Synchronization.Period(), "database locks", func() error { return h.lockTables.tend(ctx, desk) })
	}
	if cfg.Persistence == nil {
		return
	}
	every(cfg.Upkeep.ArchivePeriod, "the archive", func() error {
		return h.persistence.use(func(a *archive.Archive) error { return a.Expire(ctx, time.Now()) })
	})
	// This also sets up the tables, which Argo Server needs before the first workflow ends.
	every(cfg.Upkeep.OffloadPeriod, "offloaded nodes", func() error {
		return h.persistence.use(func(a *archive.Archive) error { return a.SweepNodes(ctx, cfg.Upkeep.OffloadTTL, h.kube) })
	})
}
