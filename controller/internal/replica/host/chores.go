package host

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/persistence/archive"
	"oarlock.dev/oarlock/internal/sleep"
)

// choreRetry is how soon a periodic clean-up that failed is tried again.
const choreRetry = 10 * time.Second

// startChores starts what is done by the clock. Each is also done at once, since owners may change more often than it is due.
func (h *Host) startChores(ctx context.Context, group *sync.WaitGroup, cfg *config.Config, desk *locks.ShardLocks, log *slog.Logger) {
	every := func(period time.Duration, what string, do func() error) {
		group.Go(func() {
			for rest := time.Duration(0); period > 0 && sleep.For(ctx, rest); {
				rest = period
				if err := do(); err != nil && ctx.Err() == nil {
					log.Warn("Clean-up will be tried again", "of", what, "error", err)
					rest = min(period, choreRetry)
				}
			}
		})
	}
	every(cfg.Upkeep.CachePeriod, "memoization caches", func() error { return h.memos().DeleteExpired(ctx, time.Now().Add(-cfg.Upkeep.CacheIdle)) })
	if cfg.Synchronization != nil {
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
