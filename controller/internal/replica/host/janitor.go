package host

import (
	"context"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/cleanup/artifactgc"
	"oarlock.dev/oarlock/controller/internal/cleanup/ttl"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/store"
)

// janitorShard is the shard whose owner cleans up for the whole installation. Retention counts
// across shards, and this way finished workflows cost the API server one watch in all.
const janitorShard = 0

const (
	// janitorWorkers is how many workflows of each namespace are archived or deleted at once.
	janitorWorkers = 8
	// janitorPause is how often changed settings are looked for, and how long a failure is rested on.
	janitorPause = time.Second
)

// runJanitor cleans up until ctx ends.
func (h *Host) runJanitor(ctx context.Context, desk *locks.ShardLocks, log *slog.Logger) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := h.cleanUp(ctx, desk, log); err != nil && ctx.Err() == nil {
			log.Warn("Finished workflows will be listed again", "error", err)
		}
	}, janitorPause)
}

// cleanUp works with one collector until that is exhausted, or the settings of clean-up change.
func (h *Host) cleanUp(ctx context.Context, desk *locks.ShardLocks, log *slog.Logger) error {
	cfg := h.env.Config()
	policy, collector := newPolicy(cfg), h.newCollector(cfg, log)
	ctx, stop := context.WithCancel(ctx)
	removals := janitorQueue(ctx, h.supervise(cleanUpPasses, log), func(ctx context.Context, key store.Key) time.Time {
		// Nothing is deleted under a policy that has been lifted.
		if !policy.holdsIn(h.env.Config()) {
			stop()
			return time.Time{}
		}
		return collector.Reconcile(ctx, key)
	})
	sweeps := h.sweepArtifacts(ctx, log)
	var group sync.WaitGroup
	defer group.Wait()
	defer removals.close()
	defer metrics.RegisterCollector(removals.report)()
	defer sweeps.close()
	defer stop()

	h.startChores(ctx, &group, cfg, desk, log)
	group.Go(func() {
		defer stop()
		h.outlast(ctx, collector, policy)
	})
	if err := h.followFinished(ctx, &group, collector, removals, sweeps); ctx.Err() == nil {
		return err
	}
	return nil
}

func janitorQueue(ctx context.Context, passes supervisor, pass func(context.Context, store.Key) time.Time) *queue {
	q := newScheduler(passes.queue, janitorWorkers).newQueue()
	q.open(func(key store.Key) time.Time {
		next, _ := passes.run(ctx, key, pass)
		return next
	})
	return q
}

func (h *Host) newCollector(cfg *config.Config, log *slog.Logger) *ttl.Controller {
	options := ttl.Options{API: h.kube, Retention: cfg.Retention, Propagation: cfg.Switches.DeletePropagation, Refused: h.reportRefusal, Now: time.Now, Log: log}
	if cfg.Persistence != nil && cfg.Persistence.Archive {
		options.Archive = h.persistence
	}
	return ttl.New(options)
}

func (h *Host) reportRefusal(workflow store.Key, resourceVersion, words string) {
	h.env.Publish(workflow, []reconciler.Event{{Event: engine.Event{
		Type: corev1.EventTypeWarning, Reason: api.ReasonWriteRefused, Message: words,
		Annotations: map[string]string{api.AnnotationRefusedVersion: resourceVersion},
	}}})
}

// sweepArtifacts returns the queue of the workflows whose artifacts are to be deleted.
func (h *Host) sweepArtifacts(ctx context.Context, log *slog.Logger) *queue {
	sweeper := &artifactgc.Controller{API: h.kube, Offloads: h.persistence, Config: h.env.Config, Announce: h.env.events.announce, Now: time.Now, Log: log}
	return janitorQueue(ctx, h.supervise(artifactPasses, log), sweeper.Reconcile)
}

// outlast returns once the collector needs a successor, or ctx ends.
func (h *Host) outlast(ctx context.Context, collector *ttl.Controller, p *policy) {
	err := wait.PollUntilContextCancel(ctx, janitorPause, false, func(context.Context) (bool, error) {
		return collector.NeedsRelist() || !p.holdsIn(h.env.Config()), nil
	})
	if err == nil && collector.Overflowed() {
		h.listWhole.Store(true)
	}
}
