package host

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/telemetry"
)

// running is one term of one shard.
type running struct {
	operator *reconciler.Reconciler
	queue    *queue
	// intakeListed says that the operator has had a list of the intake that began during the term.
	intakeListed atomic.Bool
}

func (r *running) wake(keys []store.Key) { r.queue.add(keys, news) }

// RunShard works a shard for one term, and calls working once it has begun. Closing drain
// ends the term once the passes in flight have finished, and cancelling ctx ends it at
// once, even if a pass hangs. Every request is made under ctx. It returns ErrFenced, ctx's error, or nil.
func (h *Host) RunShard(ctx context.Context, term Term, drain <-chan struct{}, working func()) error {
	log := h.options.Log.With("shard", term.Shard, "epoch", term.Epoch)
	passes := h.supervise(workflowPasses, log)
	r := &running{queue: h.scheduler.newQueue(), operator: reconciler.New(reconciler.Options{
		Term: term, Shards: h.options.Shards, Replica: h.options.Replica, API: h.kube, Env: h.env, Log: log,
		Memos: h.memos(), Offloads: h.persistence, Baselines: h.baselines,
		Hung: func(key store.Key) bool { return passes.hangs(key) > 0 },
	})}
	term.Permits.Database = h.lockTables
	defer h.register(r)()
	defer metrics.RegisterCollector(r.report)()
	defer term.Permits.Open(r.wake)()

	// Writes in flight go on under passCtx while a drain ends all that is under watchCtx.
	passCtx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	watchCtx, stop := context.WithCancel(passCtx)
	defer stop()
	var group sync.WaitGroup
	group.Go(func() {
		select {
		case <-drain:
		case <-watchCtx.Done():
		}
		stop()
		r.queue.close()
	})

	group.Go(func() { h.runCrons(passCtx, watchCtx, term.Shard, log) })
	if h.fill(watchCtx, &group, r, log) {
		working()
		if term.Abandoned && telemetry.Tracing() {
			group.Go(func() { h.retrace(watchCtx, r, log) })
		}
		if term.Shard == janitorShard {
			group.Go(func() { h.runJanitor(watchCtx, term.Permits, log) })
		}
		reconcile := func(ctx context.Context, key store.Key) time.Time {
			next, err := r.operator.Reconcile(ctx, key)
			if err != nil {
				abort(err)
			}
			return next
		}
		r.queue.open(func(key store.Key) time.Time {
			next, hung := passes.run(passCtx, key, reconcile)
			if hung {
				r.operator.Abandon(key)
			}
			return next
		})
	}
	if !join(passCtx, &group) {
		log.Warn("Leaving a shard before all its passes have returned")
	}
	if errors.Is(context.Cause(passCtx), ErrFenced) {
		return ErrFenced
	}
	return ctx.Err()
}

func (h *Host) register(r *running) (unregister func()) {
	shard := r.operator.Term.Shard
	h.mu.Lock()
	defer h.mu.Unlock()
	h.shards[shard] = r
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.shards[shard] == r {
			delete(h.shards, shard)
		}
	}
}

// fill starts the shard's informers, and reports whether they filled its cache before ctx ended.
func (h *Host) fill(ctx context.Context, group *sync.WaitGroup, r *running, log *slog.Logger) bool {
	// The intake has been passing over this shard's workflows until now.
	group.Go(func() { h.listIntake(ctx, r, log) })

	label := api.LabelShard + "=" + strconv.Itoa(r.operator.Term.Shard)
	workflows := h.objects(store.Workflows, h.namespace, h.selector(label, unfinished))
	workflows.list = h.lists.wrap(workflows.list)
	// Nearly every event is the echo of a commit. For the rest, the operator reads the workflow.
	workflows.watch = h.metadata(store.Workflows, workflows.labels).watch
	workflows.listed = func(all []*store.Object, at store.Version) { r.queue.add(r.operator.WorkflowsListed(all, at), backlog) }
	workflows.seen = func(wf *store.Object) { r.wake(r.operator.WorkflowSeen(wf)) }
	workflows.left = func(wf *store.Object) { r.wake(r.operator.WorkflowLeft(wf)) }

	// Pods come second, so that none is older than the workflow that it is judged against.
	return await(ctx, workflows.start(ctx, group)) && await(ctx, h.pods(r, h.selector(h.podLabels(r.operator.Term.Shard))).start(ctx, group))
}

// podLabels selects a shard's pods. The last also gets those whose label names no shard, as it may after a reshard.
func (h *Host) podLabels(shard int) string {
	switch {
	case shard < h.options.Shards-1:
		return api.LabelShard + "=" + strconv.Itoa(shard)
	case shard == 0:
		return api.LabelShard
	}
	return api.LabelShard + "," + notInShardsBelow(shard)
}

func (h *Host) pods(r *running, labels string) informer[*corev1.Pod] {
	client := h.kube.Core().Pods(h.namespace)
	trimmed := func(p *corev1.Pod) *corev1.Pod { pod.Trim(p); return p }
	return informer[*corev1.Pod]{
		name: "pods", labels: labels, list: h.lists.wrap(untyped(client.List)), watch: client.Watch,
		listed: func(all []*corev1.Pod, at store.Version) {
			for _, p := range all {
				pod.Trim(p)
			}
			r.wake(r.operator.PodsListed(all, at))
		},
		seen: func(p *corev1.Pod) { r.wake(r.operator.PodSeen(trimmed(p))) },
		left: func(p *corev1.Pod) { r.wake(r.operator.PodLeft(trimmed(p))) },
	}
}
