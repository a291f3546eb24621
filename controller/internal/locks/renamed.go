package locks

import (
	"context"

	"oarlock.dev/oarlock/controller/internal/locks/ratelimit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// RestoreKey is the key with which Open asks for the restore task.
var RestoreKey = store.Key{}

// Open is Start.
func (s *ShardLocks) Open(wake func([]store.Key)) func() {
	return s.Start(Options{Database: s.Database, Wake: wake, WakeRestore: func() { wake([]store.Key{RestoreKey}) }})
}

// Expect is ExpectFrom.
func (s *ShardLocks) Expect(keys []store.Key, last bool) []store.Key {
	if last {
		return s.ExpectFrom(allLists, keys)
	}
	return s.ExpectFrom(0, keys)
}

// Restore is MarkRestored.
func (s *ShardLocks) Restore(ctx context.Context) error { return s.MarkRestored(ctx) }

// Concerns is NeedsSync.
func (s *ShardLocks) Concerns(key store.Key) bool { return s.NeedsSync(key) }

// NeedsAudit is NeedsVerifying.
func (w *WorkflowLocks) NeedsAudit(u Usage) bool { return w.NeedsVerifying(u) }

// Audited is MarkVerified.
func (w *WorkflowLocks) Audited() { w.MarkVerified() }

// Fault is PermanentError.
type Fault = PermanentError

// Horizon is ratelimit.Horizon.
const Horizon = ratelimit.Horizon
