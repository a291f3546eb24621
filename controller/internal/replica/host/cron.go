package host

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/cron"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/replica/events"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/replica/supervisor"
	"oarlock.dev/oarlock/controller/internal/store"
)

// cronWorkers is how many CronWorkflows of each namespace a replica reconciles at once. Many more make the API server's
// watches fall behind in a burst, and a held workflow's owner waits for those.
const cronWorkers = 8

// crons runs the CronWorkflows of a replica's shards. One cache holds those of every shard, and each shard reconciles its own.
type crons struct {
	source informer.Source
	active activeShards
	// workers are not those of workflows, so that no backlog of workflows can make a scheduled time late.
	workers *queue.Pool
	// options has what all shards' schedulers share.
	options cron.Options
}

// watch fills the cache with the CronWorkflows, and with the workflows that they have started.
func (c *crons) watch(ctx context.Context, group *sync.WaitGroup) {
	cache := c.options.Cache
	// This selects no instance ID, since workflowMetadata may give a child to another installation.
	children := c.source.Metadata(store.Workflows, api.LabelCronWorkflow)
	children.Name = "cron children"
	children.OnUpdate = func(wf *store.Object) { c.wake(cache.ChildSeen(wf)) }
	children.OnDelete = func(wf *store.Object) { c.wake(cache.ChildLeft(wf)) }
	children.OnList = func(all []*store.Object, at store.Version) { c.wake(cache.ChildrenListed(all, at)) }
	// Every watch of workflows costs the API server something on every write, so this one waits until there is a CronWorkflow.
	watchChildren := sync.OnceFunc(func() { children.Only(c.source.Adopted).Start(ctx, group) })

	i := c.source.Objects(store.CronWorkflows, c.source.Selector())
	i.OnUpdate = func(o *store.Object) {
		watchChildren()
		c.queueOwn(cache.CronSeen(o))
		// The cache may have this version already, from the reply to this replica's own commit.
		c.startReleased([]store.Key{o.Key()})
	}
	i.OnDelete = func(o *store.Object) { c.wake(cache.CronLeft(o)) }
	i.OnList = func(all []*store.Object, at store.Version) {
		if len(all) > 0 {
			watchChildren()
		}
		c.wake(cache.CronsListed(all, at))
	}
	i.Only(c.source.Adopted).Start(ctx, group)
}

// follow makes an informer of templates wake the CronWorkflows that use one, once it has stored the change.
func (c *crons) follow(i informer.Informer[*store.Object]) informer.Informer[*store.Object] {
	cache, onList := c.options.Cache, i.OnList
	andWake := func(handle func(*store.Object)) func(*store.Object) {
		return func(o *store.Object) {
			handle(o)
			c.wake(cache.TemplateChanged(nameOf(o)))
		}
	}
	i.OnUpdate, i.OnDelete = andWake(i.OnUpdate), andWake(i.OnDelete)
	i.OnList = func(all []*store.Object, at store.Version) {
		onList(all, at)
		c.wake(cache.TemplatesListed())
	}
	return i
}

// wake acts on a change to CronWorkflows or to their workflows.
func (c *crons) wake(keys []store.Key) {
	c.queueOwn(keys)
	c.startReleased(keys)
}

// startReleased passes the CronWorkflows' held workflows that may run to this replica's shards, as the intake passes new ones.
func (c *crons) startReleased(keys []store.Key) {
	for _, key := range keys {
		for _, wf := range c.options.Cache.Released(key) {
			if s := c.active.get(c.active.shardOf(wf.Key())); s != nil {
				s.queue.Add(s.reconciler.WorkflowSeen(wf), queue.Medium)
			}
		}
	}
}

// queueOwn queues those of the CronWorkflows whose shards this replica has a term of.
func (c *crons) queueOwn(keys []store.Key) {
	for _, key := range keys {
		if s := c.active.get(c.active.shardOf(key)); s != nil {
			s.cronQueue.Add([]store.Key{key}, queue.High)
		}
	}
}

func (c *crons) collectGauges(reading metrics.Reading) {
	blocked := map[store.Key]cron.Reason{}
	for _, s := range c.active.all() {
		if scheduler := s.scheduler.Load(); scheduler != nil {
			maps.Copy(blocked, scheduler.Blocked())
		}
	}
	cron.CollectGauges(reading, blocked)
}

// runShard reconciles a shard's CronWorkflows under ctx. Once stop is closed, it waits for the reconciles in flight and returns.
func (c *crons) runShard(ctx context.Context, stop <-chan struct{}, s *activeShard) {
	options := c.options
	options.Log = s.supervisor.Log
	options.Notify = func(ctx context.Context, key store.Key, outcome cron.Outcome) {
		announceOutcome(ctx, s.supervisor.Events, options.Log, key, outcome)
	}
	scheduler := cron.New(options)
	s.scheduler.Store(scheduler)
	defer s.cronQueue.Close()
	stopGauges := metrics.RegisterCollector(func(reading metrics.Reading) { s.cronQueue.CollectGauges(reading) })
	defer stopGauges()
	all := options.Cache.Keys()
	c.startReleased(all)
	own := slices.DeleteFunc(all, func(key store.Key) bool { return c.active.shardOf(key) != s.term.Shard })
	s.cronQueue.Add(own, queue.Low)
	s.cronQueue.Open(func(key store.Key) time.Time {
		if options.Cache.Hung(key) {
			scheduler.NoteHung(key)
			return time.Time{}
		}
		next, _ := s.supervisor.Run(ctx, supervisor.CronWorkflows, key, scheduler.Reconcile)
		return next
	})
	<-stop
}

// announceOutcome turns what a reconcile of a CronWorkflow did into metrics, log records and Events.
func announceOutcome(ctx context.Context, sender *events.Sender, log *slog.Logger, key store.Key, outcome cron.Outcome) {
	about := events.About(api.KindCronWorkflow, key)
	log = log.With("namespace", key.Namespace, "cronWorkflow", key.Name)
	if !outcome.Started.IsZero() {
		metrics.CronTriggered.Inc(key.Name, key.Namespace)
	}
	if outcome.Replaced {
		metrics.CronPolicy.Inc(key.Name, key.Namespace, string(spec.Replace))
	}
	if outcome.SpecError != "" {
		metrics.Errors.Inc(metrics.CronSpecError)
		log.WarnContext(ctx, "CronWorkflow cannot run", "error", outcome.SpecError)
		sender.Announce(about, corev1.EventTypeWarning, "Malformed", outcome.SpecError)
	}
	if outcome.Refusal != "" {
		sender.Announce(about, corev1.EventTypeWarning, api.ReasonWriteRefused, outcome.Refusal)
	}
	if outcome.SpecWarning != "" {
		sender.Announce(about, corev1.EventTypeWarning, api.ConditionSpecWarning, outcome.SpecWarning)
	}
	for _, skip := range outcome.Skipped {
		times, eventType := "Slot "+skip.From.Format(time.RFC3339), corev1.EventTypeWarning
		if skip.To.After(skip.From) {
			times = fmt.Sprintf("Slots from %s to %s", skip.From.Format(time.RFC3339), skip.To.Format(time.RFC3339))
		}
		if skip.Reason.Intended() {
			eventType = corev1.EventTypeNormal
		}
		switch skip.Reason {
		case cron.Forbidden:
			metrics.CronPolicy.Inc(key.Name, key.Namespace, string(spec.Forbid))
		case cron.SubmissionError:
			metrics.Errors.Inc(metrics.CronSubmissionError)
		}
		log.InfoContext(ctx, "Scheduled times skipped", "from", skip.From, "to", skip.To, "reason", skip.Reason, "cause", skip.Message)
		sender.Announce(about, eventType, "Skipped"+string(skip.Reason), times+" skipped: "+skip.Message)
	}
}
