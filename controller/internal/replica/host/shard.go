package host

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/cleanup"
	"oarlock.dev/oarlock/controller/internal/cron"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/replica/supervisor"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/telemetry"
)

// unfinished selects the workflows that do not have the completed label.
const unfinished = api.LabelCompleted + "!=true"

// An activeShard is what one term of one shard runs on.
type activeShard struct {
	term       reconciler.Term
	source     informer.Source
	reconciler *reconciler.Reconciler
	supervisor supervisor.Supervisor
	cleanUp    *cleanup.Shard
	// queue holds the shard's workflows, and cronQueue its CronWorkflows.
	queue, cronQueue *queue.Queue
	// scheduler is nil until the shard's CronWorkflows are reconciled.
	scheduler atomic.Pointer[cron.Scheduler]
	// inherited holds the workflows of the first list, until they are queued. One that a client changes, or that has pods, is queued sooner.
	inherited []store.Key
	// intakeListed says that the reconciler has been given a list of the intake that began during this term.
	intakeListed atomic.Bool
}

// RunShard works a shard for one term, and calls working once the shard's caches are filled.
//
// Closing windDown ends the term once the reconciles in flight have finished. Cancelling ctx ends it at once, even if
// a reconcile hangs. Every request is made under ctx. It returns reconciler.ErrFenced, ctx's error, or nil.
func (h *Host) RunShard(ctx context.Context, term reconciler.Term, windDown <-chan struct{}, working func()) error {
	log := h.options.Log.With("shard", term.Shard, "epoch", term.Epoch)
	s := &activeShard{
		term: term, source: h.source, queue: h.workers.NewQueue(), cronQueue: h.crons.workers.NewQueue(),
		supervisor: h.supervisor(log), cleanUp: h.cleanUp.ForShard(term.Shard),
	}
	s.reconciler = reconciler.New(reconciler.Options{
		Term: term, Shards: h.options.Shards, Replica: h.options.Replica, API: h.source.Kube, Env: h.env, Log: log,
		Memos: h.memos, Offloads: h.archive, Baselines: h.baselines, Diagnostics: h.diagnostics, Yield: s.queue.Yield,
		Hung: func(key store.Key) bool { return s.supervisor.Hangs(supervisor.Workflows, key) > 0 },
	})
	h.active.add(s)
	defer h.active.remove(s)
	stopGauges := metrics.RegisterCollector(s.collectGauges)
	defer stopGauges()
	wakeRestore := func() { s.wake([]store.Key{reconciler.RestoreKey}) }
	stopLocks := term.Permits.Start(locks.Options{Sides: h.source.Sides, Database: h.lockTables, Wake: s.wake, WakeRestore: wakeRestore})
	defer stopLocks()

	// Winding down ends watchCtx, so no new work comes in. The reconciles in flight go on under reconcileCtx, until that ends too.
	reconcileCtx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	watchCtx, stopWatches := context.WithCancel(reconcileCtx)
	defer stopWatches()
	var group sync.WaitGroup
	group.Go(func() {
		sleep.Until(watchCtx, windDown)
		stopWatches()
		s.queue.Close()
	})

	group.Go(func() { h.crons.runShard(reconcileCtx, watchCtx.Done(), s) })
	started, allStarted := h.starts.begin()
	defer started()
	h.intake.startShard(watchCtx, &group, s)
	s.taskResultInformer().Start(watchCtx, &group)
	// Pods are listed after workflows, so that what is known of a pod is never older than the workflow that it is judged against.
	if sleep.Until(watchCtx, s.workflowInformer(h.intake.lists).Start(watchCtx, &group)) &&
		sleep.Until(watchCtx, s.podInformer(h.intake.lists, h.options.Shards).Start(watchCtx, &group)) {
		working()
		started()
		if term.Abandoned && telemetry.Tracing() {
			group.Go(func() { s.resendTraces(watchCtx) })
		}
		s.queue.Open(func(key store.Key) time.Time { return s.reconcile(reconcileCtx, key, abort) })
		group.Go(func() {
			awaitStarts(watchCtx, allStarted)
			s.queue.Add(s.inherited, queue.Low)
			s.inherited = nil
			s.cleanUp.Run(watchCtx, term.Permits, s.supervisor)
		})
	}
	if !waitForGroup(reconcileCtx, &group) {
		log.Warn("Leaving a shard before all its reconciles have returned")
	}
	if errors.Is(context.Cause(reconcileCtx), reconciler.ErrFenced) {
		return reconciler.ErrFenced
	}
	return ctx.Err()
}

// wake queues a reconcile of each workflow, at high priority.
func (s *activeShard) wake(keys []store.Key) { s.queue.Add(keys, queue.High) }

// reconcile is what a worker does with one key. It aborts the term if the reconciler finds that the shard has a later owner.
func (s *activeShard) reconcile(ctx context.Context, key store.Key, abort context.CancelCauseFunc) time.Time {
	next, hung := s.supervisor.Run(ctx, supervisor.Workflows, key, func(ctx context.Context, key store.Key) time.Time {
		next, err := s.reconciler.Reconcile(ctx, key)
		if err != nil {
			abort(err)
		}
		return next
	})
	if hung {
		s.reconciler.DropMemory(key)
	}
	return next
}

// workflowInformer follows the unfinished workflows that have the shard's label. Its watch serves the shard's clean-up too.
func (s *activeShard) workflowInformer(lists informer.ListLimit) informer.Informer[*store.Object] {
	i := s.source.Objects(store.Workflows, s.source.Selector(store.InShard(s.term.Shard), unfinished))
	i.Limit = lists
	// Only metadata is watched, since nearly every event is the echo of our own commit. For the rest, the reconciler reads the workflow.
	i.Watch = s.source.Metadata(store.Workflows, i.Labels).Watch
	first := true
	i.OnList = func(all []*store.Object, at store.Version) {
		if keys := s.reconciler.WorkflowsListed(all, at); first {
			s.inherited, first = keys, false
		} else {
			s.queue.Add(keys, queue.Low)
		}
		s.wake(reconciler.Edited(all))
	}
	i.OnUpdate = func(wf *store.Object) { s.wake(s.reconciler.WorkflowSeen(wf)) }
	i.OnDelete = func(wf *store.Object) { s.wake(s.reconciler.WorkflowLeft(wf)) }
	return s.cleanUp.ShareWatch(i.Only(s.source.Runs))
}

// podInformer follows the pods that have the shard's label.
func (s *activeShard) podInformer(lists informer.ListLimit, shards int) informer.Informer[*corev1.Pod] {
	i := informer.Typed("pods", s.source.Kube.Core().Pods(s.source.Namespace))
	i.Labels, i.Limit = s.source.Selector(podLabels(s.term.Shard, shards)), lists
	i.OnList = func(all []*corev1.Pod, at store.Version) {
		for _, p := range all {
			pod.Trim(p)
		}
		s.wake(s.reconciler.PodsListed(all, at))
	}
	i.OnUpdate = func(p *corev1.Pod) {
		pod.Trim(p)
		s.wake(s.reconciler.PodSeen(p))
	}
	i.OnDelete = func(p *corev1.Pod) {
		pod.Trim(p)
		s.wake(s.reconciler.PodLeft(p))
	}
	return i
}

// podLabels selects a shard's pods. The last shard also gets those whose label names no shard at all, as it may after a reshard.
func podLabels(shard, shards int) string {
	switch {
	case shard < shards-1:
		return store.InShard(shard)
	case shard == 0:
		return api.LabelShard
	}
	return api.LabelShard + "," + notInShardsBelow(shard)
}

func (s *activeShard) collectGauges(reading metrics.Reading) {
	s.reconciler.CollectGauges(reading)
	overdue := s.queue.CollectGauges(reading)
	reading.Max(metrics.Overdue, overdue.Seconds(), strconv.Itoa(s.term.Shard))
}
