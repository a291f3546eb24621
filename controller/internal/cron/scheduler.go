package cron

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/backoff"
)

// A failed reconcile is tried again at once, then ever more slowly.
var retryBackoff = backoff.Exponential{First: 10 * time.Millisecond, Max: 5 * time.Second}

// Environment is all that a Scheduler uses besides the API server.
type Environment interface {
	Now() time.Time
	Config() *config.Config
	// Template returns a watched copy of a template, or nil if none has been seen.
	Template(resource store.Resource, namespace, name string) *store.Object
}

// Options say what a Scheduler works with.
type Options struct {
	API   store.Objects
	Cache *Cache
	Env   Environment
	// Zone is the time zone of a CronWorkflow that names none.
	Zone *time.Location
	// UpSince is when the replica started.
	UpSince time.Time
	// Notify is told of each commit and of a lasting refusal, and must not block.
	Notify func(context.Context, store.Key, Outcome)
	Log    *slog.Logger
}

// Scheduler runs one shard's CronWorkflows for one term.
type Scheduler struct {
	Options
	// ownedSince is when the term began.
	ownedSince time.Time

	mu sync.Mutex
	// failures has each CronWorkflow's failed reconciles in a row.
	failures map[store.Key]store.Failures
	blocks   map[store.Key]block
}

// New returns the scheduler of a term that begins now.
func New(options Options) *Scheduler {
	return &Scheduler{
		Options: options, ownedSince: options.Env.Now(), failures: map[store.Key]store.Failures{}, blocks: map[store.Key]block{},
	}
}

// Reconcile does what a CronWorkflow needs now. It returns when to call it again if no event comes
// first, or the zero time for never. It must not be called concurrently for one CronWorkflow.
func (s *Scheduler) Reconcile(ctx context.Context, key store.Key) time.Time {
	s.mu.Lock()
	failures := s.failures[key]
	s.mu.Unlock()

	r := &reconcile{Options: &s.Options, key: key, retrying: failures.Count > 0}
	next, err := r.run(ctx, s.ownedSince)
	s.noteBlock(r, err)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		delete(s.failures, key)
		return next
	}
	if failures.Add(err, s.Env.Now()) {
		s.Notify(ctx, key, Outcome{Refusal: err.Error()})
	}
	s.failures[key] = failures
	// One conflict is normal when the cache is behind.
	level := slog.LevelWarn
	if ctx.Err() != nil || failures.Count == 1 && apierrors.IsConflict(err) {
		level = slog.LevelDebug
	}
	s.Log.Log(ctx, level, "CronWorkflow will be tried again",
		"namespace", key.Namespace, "cronWorkflow", key.Name, "error", err, "failures", failures.Count)
	now := s.Env.Now()
	return now.Add(retryBackoff.Jittered(failures.Count, now))
}

// noteBlock takes the result of a reconcile. After a failure that tells nothing, the last answer stands.
func (s *Scheduler) noteBlock(r *reconcile, err error) {
	switch {
	case r.decided && !r.paused && r.retrying && store.Obstructed(err) && !errors.Is(err, errDeleting):
		s.setBlock(r.key, block{reason: WriteRefused})
	case r.decided || err == nil:
		s.setBlock(r.key, r.block)
	}
}

// NoteHung stands in for Reconcile while [Cache.Hung] forbids that.
func (s *Scheduler) NoteHung(key store.Key) { s.setBlock(key, block{reason: Hung}) }

func (s *Scheduler) setBlock(key store.Key, b block) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.reason == "" {
		delete(s.blocks, key)
	} else {
		s.blocks[key] = b
	}
}

// Blocked returns the CronWorkflows that are meant to start workflows and cannot, as of their last reconciles.
func (s *Scheduler) Blocked() map[store.Key]Reason {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, blocked := s.Env.Now(), map[store.Key]Reason{}
	for key, b := range s.blocks {
		if !b.from.After(now) {
			blocked[key] = b.reason
		}
	}
	return blocked
}
