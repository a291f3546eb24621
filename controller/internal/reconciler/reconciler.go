package reconciler

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/observe/tracing"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/observe"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/backoff"
)

// ErrFenced says that the shard has a later owner. The Reconciler must not be used again.
var ErrFenced = errors.New("the shard has a later owner")

// A failed request is tried again soon, and then ever more slowly. The maximum is the longest that a step should wait
// once the trouble has passed.
var retryBackoff = backoff.Exponential{First: 10 * time.Millisecond, Max: 5 * time.Second}

// Term is one replica's ownership of one shard.
type Term struct {
	Shard    int
	Epoch    int64
	LeaseUID types.UID
	// Abandoned says that the owner before did not hand the shard over.
	Abandoned bool
	// Current reads the shard's Lease, and reports whether it is still this term's.
	Current func(context.Context) (bool, error)
	Permits *locks.ShardLocks
}

func (t Term) stamp(workflow types.UID) fence.Stamp {
	return fence.Stamp{Lease: t.LeaseUID, Epoch: t.Epoch, Workflow: workflow}
}

// Environment is what a Reconciler takes from the process that it runs in.
type Environment interface {
	Now() time.Time
	Config() *config.Config
	// ConfigIn adds a namespace's own settings. It returns the same pointer until either changes.
	ConfigIn(namespace string) *config.Config
	// Each calls do for every i below n, perhaps side by side, and returns when all have.
	Each(n int, do func(i int))
	// Template returns a watched copy of a template, or nil if none has been seen.
	Template(resource store.Resource, namespace, name string) *store.Object
	// Image answers an engine.NeedImage.
	Image(ctx context.Context, key pod.ImageKey) engine.Answer
	// Publish sends a committed change's events, without waiting.
	Publish(workflow store.Key, events []Event)
}

// Event is an event of the engine's, with the pod that it is about, if any.
type Event struct {
	engine.Event
	PodName string
	PodUID  types.UID
}

func eventAbout(event engine.Event, p *corev1.Pod) Event {
	if p == nil {
		return Event{Event: event}
	}
	return Event{event, p.Name, p.UID}
}

// Baselines finds an earlier workflow's durations, for an engine.NeedBaseline. It answers soon, and with nil if it cannot.
type Baselines interface {
	Find(ctx context.Context, wf *metav1.ObjectMeta) *engine.Baseline
}

// Memos are the caches of memoized templates. Their errors are the API server's.
type Memos interface {
	Load(ctx context.Context, cache string, keys []string, now time.Time) (map[string]*engine.Memo, error)
	Save(ctx context.Context, cache string, entries map[string]*engine.Memo) error
}

// Diagnostics tell what only a kubelet knows of a pod. They answer soon, and with nothing if they cannot.
type Diagnostics interface {
	Events(ctx context.Context, namespace string) stages.EventList
	// Logs returns the end of each container's log. It waits only while wanted reports true.
	Logs(ctx context.Context, containers []store.Container, wanted func() bool) []string
}

// Options say which term a Reconciler serves, and what it works with.
type Options struct {
	Term    Term
	Shards  int
	Replica string
	API     store.API
	Env     Environment
	// These three are used only for the workflows that need them.
	Baselines Baselines
	Memos     Memos
	Offloads  store.Offloads
	// Diagnostics may be nil.
	Diagnostics Diagnostics
	// Hung, if set, reports whether a reconcile of a workflow has hung in this process. The workflow may not say so yet.
	Hung func(store.Key) bool
	// Yield, if set, reports whether other workflows keep the replica busy. The workflow is then reconciled again once they no longer do.
	Yield func(store.Key) bool
	Log   *slog.Logger
}

// Reconciler runs one shard's workflows for one term.
type Reconciler struct {
	Options
	shardLabel string
	cache      *store.Cache
	watchLag   observe.WatchLag
	load       loadMeter
	// firstList is the version of the term's first list of workflows. Its first list of pods came after that.
	firstList atomic.Uint64

	mu       sync.Mutex
	memories map[store.Key]*memory
}

// New returns a Reconciler that knows nothing yet. Call WorkflowsListed, then PodsListed, and only then Reconcile.
// In that order, no pod that it holds is older than the workflow that the pod is judged against.
func New(options Options) *Reconciler {
	return &Reconciler{
		Options:    options,
		shardLabel: strconv.Itoa(options.Term.Shard),
		cache:      store.NewCache(),
		memories:   map[store.Key]*memory{},
	}
}

// Reconcile moves a workflow on, or with RestoreKey runs that task. It returns when to call it again if no event comes
// first, and the zero time means never. Its only error is ErrFenced. Any other is tried again, or ends the node or
// workflow that it is about.
func (r *Reconciler) Reconcile(ctx context.Context, key store.Key) (time.Time, error) {
	mem, now := r.memoryOf(key), r.Env.Now()
	if until := mem.pausedUntil(r.cache, key, now); now.Before(until) {
		return until, nil
	}
	view, requeue := newView(r.cache, key, now), &requeue{now: now}
	restorer := restorer{api: r.API, env: r.Env, cache: r.cache, term: r.Term, log: r.Log, now: now}

	mem.observer.Begin(now, view.Pods)
	err := catchPanic(func() error {
		if key == RestoreKey {
			return restorer.restore(ctx, &mem.restoringSince, requeue)
		}
		return r.newReconcile(mem, view, requeue).run(ctx)
	})
	// The shard must not wait for a workflow whose reconciles keep failing.
	if !errors.Is(err, ErrFenced) && mem.failures >= failuresBeforeReserving && r.Term.Permits.Awaits(key) {
		err = errors.Join(err, catchPanic(func() error { return restorer.reserve(ctx, key) }))
	}
	mem.observer.End(err, r.Env.Now())
	r.load.count(mem.loaded, now, r.Env.Now())
	if asPanic(err) != nil {
		metrics.Errors.Inc(metrics.OperationPanic)
	}

	switch {
	case errors.Is(err, ErrFenced):
		metrics.Fenced.Inc("stamp")
		return time.Time{}, err
	case err != nil:
		metrics.QueueRetries.Inc(metrics.WorkflowQueue)
		mem.logFailure(ctx, err)
		if !requeue.next.After(now) {
			// What the reconcile wanted to do at once would fail at once.
			requeue.next = time.Time{}
		}
	case !requeue.retry:
		mem.failures = 0
		return requeue.next, nil
	}
	mem.failures++
	failedAt := r.Env.Now()
	requeue.at(failedAt.Add(retryBackoff.Jittered(mem.failures, failedAt)))
	mem.facts.Refusals.BackOff(view.cached.Version, requeue.next)
	return requeue.next, nil
}

// A requeue collects the reasons to reconcile a workflow again, and keeps the earliest time.
type requeue struct {
	// now is when the reconcile began, and next is zero until there is a reason.
	now, next time.Time
	// retry asks for another reconcile after a back-off. Something has failed, though not the reconcile as a whole.
	retry bool
}

// at takes the zero time for no reason.
func (q *requeue) at(t time.Time) {
	if !t.IsZero() && (q.next.IsZero() || t.Before(q.next)) {
		q.next = t
	}
}

func (q *requeue) after(d time.Duration) { q.at(q.now.Add(d)) }

// Workflows returns how many workflows the cache holds.
func (r *Reconciler) Workflows() int { return r.cache.Workflows() }

// CollectGauges adds the shard's part to the gauges.
func (r *Reconciler) CollectGauges(reading metrics.Reading) {
	r.mu.Lock()
	observers := make([]*observe.Workflow, 0, len(r.memories))
	for _, mem := range r.memories {
		observers = append(observers, mem.observer)
	}
	r.mu.Unlock()
	now := r.Env.Now()
	reading.Add(metrics.Epoch, float64(r.Term.Epoch), r.shardLabel)
	reading.Max(metrics.CacheLag, r.watchLag.At(now).Seconds(), r.shardLabel)
	observe.CollectGauges(reading, r.shardLabel, observers, now)
}

// Retrace sends the whole trace of a finished workflow, whose owner may have died before it could.
func (r *Reconciler) Retrace(ctx context.Context, wf *store.Object) error {
	trace := tracing.Follow(nil, &wf.ObjectMeta)
	if !trace.Sampled() {
		return nil
	}
	return catchPanic(func() error {
		live, err := r.API.Get(ctx, store.Workflows, wf.Namespace, wf.Name)
		if err != nil || live.UID != wf.UID {
			return err
		}
		doc, err := codec{cfg: r.Env.Config(), offloads: r.Offloads, hung: r.Hung}.decode(ctx, live)
		if err == nil && fence.Finished(doc.Workflow) {
			trace.End(doc.Workflow, r.Env.Now())
		}
		return err
	})
}
