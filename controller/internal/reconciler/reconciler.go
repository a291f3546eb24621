package reconciler

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/backoff"
)

// ErrFenced says that the shard has a later owner. The operator must not be used again.
var ErrFenced = errors.New("the shard has a later owner")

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

func (t Term) stamp(workflow types.UID) stamp {
	return stamp{lease: t.LeaseUID, epoch: t.Epoch, workflow: workflow}
}

// Environment is what an operator takes from the process that it runs in.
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

// Event is an engine's event, with the pod that it is about, if any.
type Event struct {
	engine.Event
	PodName string
	PodUID  types.UID
}

// Options say whose operator it is, and what it works with.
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
	// Hung, if set, reports whether a pass over a workflow has hung in this process. The workflow may not say so yet.
	Hung func(store.Key) bool
	Log  *slog.Logger
}

// Reconciler runs one shard's workflows for one term.
type Reconciler struct {
	Options
	shardLabel string
	cache      *store.Cache
	// firstList is the version of the first list of workflows, which the first list of pods followed.
	firstList atomic.Uint64
	// podsListed and intakeListed say that the desk has been told of those lists.
	podsListed, intakeListed atomic.Bool

	mu       sync.Mutex
	memories map[store.Key]*memory
	probe    probe
}

// New returns an operator that knows nothing yet. Give it a list of the shard's
// workflows, then one of its pods, and only then call Reconcile.
func New(options Options) *Reconciler {
	return &Reconciler{
		Options:    options,
		shardLabel: strconv.Itoa(options.Term.Shard),
		cache:      store.NewCache(),
		memories:   map[store.Key]*memory{},
	}
}

// Workflows returns how many workflows the operator holds.
func (o *Reconciler) Workflows() int { return o.cache.Workflows() }

// Reconcile makes one pass over a workflow, and returns when the next is due if no event
// comes first; the zero time means never. Its only error is ErrFenced: any other is
// tried again, or ends the node or workflow that it is about.
func (o *Reconciler) Reconcile(ctx context.Context, key store.Key) (time.Time, error) {
	p := &pass{Reconciler: o, memory: o.memoryOf(key), key: key, now: o.Env.Now(), cfg: o.Env.ConfigIn(key.Namespace)}
	err := guard(func() error { return p.run(ctx) })
	if !errors.Is(err, ErrFenced) && !p.rested {
		err = errors.Join(err, guard(func() error { return p.reserveIfOverdue(ctx) }))
	}
	p.observeEnd(err)
	if err != nil {
		if errors.Is(err, ErrFenced) {
			return time.Time{}, err
		}
		p.logFailure(ctx, err)
	}
	if err != nil || p.unanswered {
		p.failures++
		if err != nil && !p.next.After(p.now) {
			// What the pass wanted to do at once would fail at once.
			p.next = time.Time{}
		}
		p.wakeAt(o.Env.Now().Add(retryBackoff.After(p.failures)))
		p.refused.backOff(p.view.Version, p.next)
	} else if !p.rested {
		p.failures = 0
	}
	return p.next, nil
}

// Failed requests are tried again at once, then ever more slowly, but never more
// slowly than a step should wait once the trouble has passed.
var retryBackoff = backoff.Exponential{First: 10 * time.Millisecond, Max: 5 * time.Second}
