package reconciler

import (
	"maps"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/store"
)

// memory is what is kept of a workflow between passes. Losing it costs time, never safety.
type memory struct {
	loaded *loaded
	// refusals and reports are keyed by node ID.
	refusals map[string]refusal
	reports  map[string]*wire.Report
	// newReports names the nodes whose task result has changed. Operator.mu guards it.
	newReports map[string]bool

	drafts  drafts
	refused refusalLog
	// haltedAt is when pods were first stopped without a commit.
	haltedAt time.Time

	// failures counts the passes in a row that left something to try again.
	failures int
	// restUntil paces the commits of a large workflow.
	restUntil time.Time
	// releasesDue is when the releases that have been put off must be made, if there are any.
	releasesDue time.Time
	// idleSince is when nothing was left to do for a finished or deleted workflow.
	idleSince time.Time

	// baseline is kept from the workflow's start, for its nodes' estimates.
	baseline *engine.Baseline

	permitMemory
	observed
}

// loaded is one snapshot, decoded. Between passes it always equals what is stored.
type loaded struct {
	snapshot *store.Object
	doc      *store.Document
	cfg      *config.Config
	engine   *engine.Run
	// offloaded says that the nodes are stored in the database.
	offloaded bool
}

func newLoaded(snapshot *store.Object, doc *store.Document, cfg *config.Config) *loaded {
	return &loaded{snapshot: snapshot, doc: doc, cfg: cfg, engine: engine.Load(doc.Workflow, cfg)}
}

// refusal is why a node's pod could not be created.
type refusal struct {
	cause     string
	permanent bool
	tries     int
	retryAt   time.Time
	// booked says that resourceRateLimit lets it be created at retryAt.
	booked bool
}

func (r refusal) standsAt(now time.Time) bool { return r.permanent || now.Before(r.retryAt) }

func (o *Reconciler) memoryOf(key store.Key) *memory {
	o.mu.Lock()
	defer o.mu.Unlock()
	m := o.memories[key]
	if m == nil {
		m = &memory{refusals: map[string]refusal{}, reports: map[string]*wire.Report{}, drafts: drafts{}}
		o.memories[key] = m
	}
	return m
}

func (o *Reconciler) forget(key store.Key) {
	o.cache.Forget(key)
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.memories, key)
}

// Known returns every workflow that has had a pass and is not forgotten.
func (o *Reconciler) Known() []store.Key {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.SortedFunc(maps.Keys(o.memories), func(a, b store.Key) int { return strings.Compare(string(a.UID), string(b.UID)) })
}
