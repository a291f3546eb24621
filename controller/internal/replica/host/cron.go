package host

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/cron"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/shard"
)

// cronWorkers is how many CronWorkflows of each namespace a replica has in a pass at once. They
// have a scheduler of their own, so that no backlog of workflows makes a slot late.
const cronWorkers = 32

// crons is what a replica's shards share of CronWorkflows.
type crons struct {
	cache     *cron.Cache
	scheduler *scheduler
	upSince   time.Time

	mu sync.Mutex
	// queues holds each shard's latest. One whose term has ended takes nothing.
	queues map[int]*queue
	// hung holds the CronWorkflows that bear api.LabelHung.
	hung map[store.Key]bool
}

func newCrons() *crons {
	return &crons{cache: cron.NewCache(), scheduler: newScheduler(metrics.CronQueue, cronWorkers), upSince: time.Now(), queues: map[int]*queue{}, hung: map[store.Key]bool{}}
}

// noteHung takes a CronWorkflow's latest version, or its last.
func (c *crons) noteHung(o *store.Object, exists bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.hung, o.Key()); exists && api.Marked(&o.ObjectMeta, api.LabelHung) {
		c.hung[o.Key()] = true
	}
}

// listHung takes all the CronWorkflows that there are.
func (c *crons) listHung(all []*store.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.hung)
	for _, o := range all {
		if api.Marked(&o.ObjectMeta, api.LabelHung) {
			c.hung[o.Key()] = true
		}
	}
}

func (c *crons) hasHung(key store.Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hung[key]
}

// wakeCrons queues those of the CronWorkflows whose shards are this replica's.
func (h *Host) wakeCrons(keys []store.Key) {
	h.crons.mu.Lock()
	defer h.crons.mu.Unlock()
	for _, key := range keys {
		if queue := h.crons.queues[shard.Of(string(key.UID), h.options.Shards)]; queue != nil {
			queue.add([]store.Key{key}, news)
		}
	}
}

// watchCrons fills the cache. The API server pays for each watch of workflows on every
// write, so that of the children begins only once there is a CronWorkflow.
func (h *Host) watchCrons(ctx context.Context, group *sync.WaitGroup) {
	cache := h.crons.cache
	watchChildren := sync.OnceFunc(func() { h.cronChildren().start(ctx, group) })
	i := h.objects(store.CronWorkflows, h.namespace, h.selector())
	i.seen = func(o *store.Object) {
		watchChildren()
		h.crons.noteHung(o, true)
		h.wakeCrons(cache.CronSeen(o))
	}
	i.left = func(o *store.Object) {
		h.crons.noteHung(o, false)
		h.wakeCrons(cache.CronLeft(o))
	}
	i.listed = func(all []*store.Object, at store.Version) {
		if len(all) > 0 {
			watchChildren()
		}
		h.crons.listHung(all)
		h.wakeCrons(cache.CronsListed(all, at))
	}
	i.start(ctx, group)
}

// cronChildren is not narrowed to this installation, as workflowMetadata may give a child to another.
func (h *Host) cronChildren() informer[*store.Object] {
	cache, i := h.crons.cache, h.metadata(store.Workflows, api.LabelCronWorkflow)
	i.name = "cron children"
	i.seen = func(wf *store.Object) { h.wakeCrons(cache.ChildSeen(wf)) }
	i.left = func(wf *store.Object) { h.wakeCrons(cache.ChildLeft(wf)) }
	i.listed = func(all []*store.Object, at store.Version) { h.wakeCrons(cache.ChildrenListed(all, at)) }
	return i
}

// runCrons makes passes over a shard's CronWorkflows under ctx, until accepting ends.
func (h *Host) runCrons(ctx, accepting context.Context, n int, log *slog.Logger) {
	scheduler := cron.New(cron.Options{
		API: h.kube, Cache: h.crons.cache, Env: h.env, Zone: time.Local, UpSince: h.crons.upSince, Log: log,
		Report: func(ctx context.Context, key store.Key, outcome cron.Outcome) { h.reportCron(ctx, log, key, outcome) },
	})
	queue := h.crons.scheduler.newQueue()
	defer queue.close()
	defer metrics.RegisterCollector(queue.report)()
	h.crons.mu.Lock()
	h.crons.queues[n] = queue
	h.crons.mu.Unlock()
	queue.add(slices.DeleteFunc(h.crons.cache.Keys(), func(key store.Key) bool { return shard.Of(string(key.UID), h.options.Shards) != n }), backlog)
	passes := h.supervise(cronPasses, log)
	queue.open(func(key store.Key) (next time.Time) {
		if !h.crons.hasHung(key) {
			next, _ = passes.run(ctx, key, scheduler.Reconcile)
		}
		return next
	})
	<-accepting.Done()
}

func (h *Host) reportCron(ctx context.Context, log *slog.Logger, key store.Key, outcome cron.Outcome) {
	about := corev1.ObjectReference{APIVersion: api.APIVersion, Kind: api.KindCronWorkflow, Namespace: key.Namespace, Name: key.Name, UID: key.UID}
	log = log.With("namespace", key.Namespace, "cronWorkflow", key.Name)
	if !outcome.Started.IsZero() {
		metrics.CronTriggered.Inc(key.Name, key.Namespace)
	}
	if outcome.Replaced {
		metrics.CronPolicy.Inc(key.Name, key.Namespace, string(spec.Replace))
	}
	if outcome.Fault != "" {
		metrics.Errors.Inc(metrics.CronSpecError)
		log.WarnContext(ctx, "CronWorkflow cannot run", "error", outcome.Fault)
		h.env.events.announce(about, corev1.EventTypeWarning, "Malformed", outcome.Fault)
	}
	if outcome.Refusal != "" {
		h.env.events.announce(about, corev1.EventTypeWarning, api.ReasonWriteRefused, outcome.Refusal)
	}
	if outcome.Warning != "" {
		h.env.events.announce(about, corev1.EventTypeWarning, api.ConditionSpecWarning, outcome.Warning)
	}
	for _, skip := range outcome.Skipped {
		slots, kind := "Slot "+skip.From.Format(time.RFC3339), corev1.EventTypeWarning
		if skip.To.After(skip.From) {
			slots = fmt.Sprintf("Slots from %s to %s", skip.From.Format(time.RFC3339), skip.To.Format(time.RFC3339))
		}
		if skip.Reason.Intended() {
			kind = corev1.EventTypeNormal
		}
		switch skip.Reason {
		case cron.Forbidden:
			metrics.CronPolicy.Inc(key.Name, key.Namespace, string(spec.Forbid))
		case cron.SubmissionError:
			metrics.Errors.Inc(metrics.CronSubmissionError)
		}
		log.InfoContext(ctx, "Slots skipped", "from", skip.From, "to", skip.To, "reason", skip.Reason, "cause", skip.Message)
		h.env.events.announce(about, kind, "Skipped"+string(skip.Reason), slots+" skipped: "+skip.Message)
	}
}
