package locks

import (
	"context"
	"time"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks/ratelimit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Options are what a shard's owner provides to its ShardLocks. The functions must not block.
type Options struct {
	// Database is where the rows of database locks are kept.
	Database Database
	// Wake queues a reconcile of each of the workflows.
	Wake func([]store.Key)
	// WakeRestore queues the shard's restore task.
	WakeRestore func()
}

// Start connects the shard to the Cache until stop is called. Before Start, nothing is granted or written.
func (d *ShardLocks) Start(o Options) (stop func()) {
	d.Database = o.Database
	return d.Open(func(keys []store.Key) {
		if keys[0] == RestoreKey {
			o.WakeRestore()
			keys = keys[1:]
		}
		if len(keys) > 0 {
			o.Wake(keys)
		}
	})
}

// A List is one of the lists of Kubernetes objects with which a term begins.
type List uint8

// The lists, as bits.
const (
	WorkflowList List = 1 << iota
	IntakeList
	PodList
	allLists = WorkflowList | IntakeList | PodList
)

// ExpectFrom names the workflows that may hold a permit, going by one list. The lists may come in any order.
func (d *ShardLocks) ExpectFrom(list List, keys []store.Key) (awaited []store.Key) {
	awaited = d.Expect(keys, false)
	d.table.mu.Lock()
	d.lists |= list
	last := d.lists == allLists
	d.table.mu.Unlock()
	d.Expect(nil, last)
	return awaited
}

// MarkRestored is Restore.
func (d *ShardLocks) MarkRestored(ctx context.Context) error { return d.Restore(ctx) }

// NeedsSync is Concerns.
func (d *ShardLocks) NeedsSync(key store.Key) bool { return d.Concerns(key) }

// NeedsVerifying is NeedsAudit.
func (a *WorkflowLocks) NeedsVerifying(u Usage) bool { return a.NeedsAudit(u) }

// MarkVerified is Audited.
func (a *WorkflowLocks) MarkVerified() { a.Audited() }

// PermanentError is Fault.
type PermanentError = Fault

// Horizon is ratelimit.Horizon.
const Horizon = ratelimit.Horizon

// Book is ratelimit.Limiter.Book, under the shard's claim.
func (d *ShardLocks) Book(ctx context.Context, now time.Time, limit config.RateLimit, pods int) ([]time.Time, error) {
	return d.table.limiter.Book(ctx, d.commit, now, limit, pods)
}
