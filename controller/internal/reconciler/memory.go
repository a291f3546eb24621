package reconciler

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/reconciler/facts"
	"oarlock.dev/oarlock/controller/internal/reconciler/observe"
	"oarlock.dev/oarlock/controller/internal/store"
)

// memory is what is kept of a workflow between reconciles. To lose it costs time, and never safety.
type memory struct {
	// loaded is nil, or else equals what is stored whenever no reconcile is in progress.
	loaded   *loaded
	facts    *facts.Kept
	observer *observe.Workflow
	metrics  *metrics.CustomSet
	drafts   drafts
	permits  permitMemory
	record   record
	// baseline is kept from the workflow's start, for its nodes' estimates.
	baseline       *engine.Baseline
	changedReports changedReports

	// failures counts the reconciles in a row that left something to try again.
	failures  int
	rateLimit commitRateLimit
	// redirected says that the workflow has borne this shard's label by mistake before.
	redirected bool
	// completionsSince is when the completion of some pod was first put off, if any still is.
	completionsSince time.Time
	// shutdownSince is when pods were first stopped without a commit.
	shutdownSince time.Time
	// idleSince is when nothing was left to do for a finished or deleted workflow.
	idleSince time.Time
	// restoringSince is only for RestoreKey. It is when the shard began to wait for its workflows' permits.
	restoringSince time.Time
}

// unload frees what can be read again from the stored workflow.
func (m *memory) unload() {
	m.loaded = nil
	m.record.unload()
}

// pausedUntil returns the time before which the workflow is not reconciled. That is the end of its commit rate limit,
// or else of its back-off if it cannot be written. A client's write, such as a terminate, ends either at once.
// The rate limit's wait is skipped here, if it may be.
func (m *memory) pausedUntil(cache *store.Cache, key store.Key, now time.Time) time.Time {
	if now.Before(m.rateLimit.until) && m.loaded != nil && cache.Current(m.loaded.snapshot) && !m.rateLimit.skip(cache, key) {
		return m.rateLimit.until
	}
	return m.facts.Refusals.RetryAt(cache.Version(key))
}

func (m *memory) logFailure(ctx context.Context, err error) {
	if bug := asPanic(err); bug != nil {
		m.observer.Log(ctx, slog.LevelError, "Reconcile panicked", "error", err, "stack", string(bug.stack))
		return
	}
	level := slog.LevelWarn
	// A first conflict is the fence at work, and a cancelled reconcile is a term's end.
	if ctx.Err() != nil || m.failures == 0 && apierrors.IsConflict(err) {
		level = slog.LevelDebug
	}
	m.observer.Log(ctx, level, "Reconcile failed and will be tried again", "error", err, "failures", m.failures+1)
}

// changedReports names the nodes whose task result has changed. A watch adds to it while a reconcile may be running.
type changedReports struct {
	mu    sync.Mutex
	nodes map[string]bool
}

func (c *changedReports) add(nodeID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes == nil {
		c.nodes = map[string]bool{}
	}
	c.nodes[nodeID] = true
}

func (c *changedReports) take() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	nodes := c.nodes
	c.nodes = nil
	return slices.Sorted(maps.Keys(nodes))
}

// memoryOf makes the memory if the workflow has none yet.
func (r *Reconciler) memoryOf(key store.Key) *memory {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memories[key] == nil {
		custom := &metrics.CustomSet{}
		observer := observe.NewWorkflow(key, custom, r.Log)
		r.memories[key] = &memory{facts: facts.NewKept(), metrics: custom, observer: observer, drafts: drafts{}}
	}
	return r.memories[key]
}

// existingMemory returns nil if the workflow has none.
func (r *Reconciler) existingMemory(key store.Key) *memory {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.memories[key]
}

// DropMemory drops what is kept of a workflow between reconciles. Call it once a reconcile has hung and its context has ended.
// That reconcile keeps the old memory, so Reconcile may be called again, and starts afresh.
func (r *Reconciler) DropMemory(key store.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.memories, key)
}

// Known returns every workflow that has been reconciled and is not forgotten.
func (r *Reconciler) Known() []store.Key {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Keys(r.memories), func(a, b store.Key) int { return cmp.Compare(a.UID, b.UID) })
}

// KnownIn is Known for one namespace.
func (r *Reconciler) KnownIn(namespace string) []store.Key {
	keys := slices.DeleteFunc(r.Known(), func(key store.Key) bool { return key.Namespace != namespace })
	slices.SortFunc(keys, store.Key.Compare)
	return keys
}
