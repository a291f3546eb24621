package locks

import (
	"context"
	"maps"
	"slices"
	"sync"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/lease"
)

// WorkflowLocks reads and writes one workflow's ticket. Only one reconcile at a time may use it.
type WorkflowLocks struct {
	shard *ShardLocks
	cache *Cache
	key   store.Key
	// written is the ticket as it was last written, at the revision writtenAt. It stands in until the cache gets that far.
	written   *ticket
	writtenAt int64
	// inherited says that an earlier owner may have used a grant without this one's knowledge.
	// It is worked out from the first ticket that is read, and everRead says that this has happened.
	inherited, everRead bool
	// outsideReconcile says that the workflow's reconciles know nothing of these writes, so the echo of each must wake it.
	outsideReconcile bool
}

// ForWorkflow returns a new WorkflowLocks. The caller keeps it for as long as it remembers the workflow.
func (s *ShardLocks) ForWorkflow(key store.Key) *WorkflowLocks {
	return &WorkflowLocks{shard: s, cache: s.cache, key: key}
}

// ticket returns the workflow's ticket, which is empty if etcd has none. It returns nil if the cache has
// yet to see the shard's claim. The workflow is then woken when it has.
func (w *WorkflowLocks) ticket() *ticket {
	w.cache.mu.Lock()
	defer w.cache.mu.Unlock()
	if !w.shard.caughtUp {
		w.shard.awaited[w.key] = true
		return nil
	}
	if w.written != nil && w.cache.revision < w.writtenAt {
		return w.written
	}
	w.written = nil
	t := w.cache.tickets[w.key]
	if t == nil {
		t = w.cache.emptyTicket(w.key)
	}
	if !w.everRead {
		w.everRead = true
		w.inherited = w.shard.unconfirmed(w.key) || t.holdsBesides(nil) || slices.ContainsFunc(t.Held, isReserved)
	}
	return t
}

// turnBounds names the turn keys that a transaction rewrites, and gives for each the version that it must still be below.
// The package's doc explains how that keeps a limit.
type turnBounds map[string]int64

// unbounded is the bound of a turn key that is rewritten whatever its version.
const unbounded = 0

// restoredTurns returns the turn keys of the permits that next gains without a grant. They are in use already, so
// nothing may refuse them. The keys are still rewritten, so that other replicas count the write as an unseen grant.
func restoredTurns(old, next *ticket) turnBounds {
	turns := turnBounds{}
	for _, p := range without(next.Held, old.Held) {
		turns[turnKey(p.Lock)] = unbounded
	}
	return turns
}

// write replaces the ticket old by next, in which the given permits are newly granted, and changes its database rows to match.
//
// The database's transaction stays open around etcd's, and commits only if that succeeds. Only a grant needs the database.
// Any other change goes ahead if the database fails, and the next SyncDatabase repairs the rows.
func (w *WorkflowLocks) write(ctx context.Context, old, next *ticket, turns turnBounds, granted []permit.Permit) error {
	if err := w.checkQuota(old, next); err != nil {
		return err
	}
	writeEtcd := sync.OnceValue(func() error { return w.writeTicket(ctx, old, next, turns) })
	change := rowChange(old, next, granted)
	if len(change.AddIfRoom) > 0 {
		return w.shard.options.Database.Write(ctx, change, writeEtcd)
	}
	if len(change.Remove)+len(change.Add) > 0 {
		_ = w.shard.options.Database.Write(ctx, change, writeEtcd)
	}
	return writeEtcd()
}

// checkQuota returns a QuotaError if the namespace may not make the write. Restoring an awaited workflow's
// permits is always allowed, since every lock in the installation waits for it.
func (w *WorkflowLocks) checkQuota(old, next *ticket) error {
	w.cache.mu.Lock()
	defer w.cache.mu.Unlock()
	if w.shard.awaited[w.key] && len(next.Held) > len(old.Held) {
		return nil
	}
	return w.cache.quotas.check(old, next)
}

// writeTicket is the transaction behind every grant and release. It returns ErrBehind unless the shard's claim
// stands, etcd still has the ticket old, and each turn key is below its bound.
func (w *WorkflowLocks) writeTicket(ctx context.Context, old, next *ticket, turns turnBounds) error {
	key, value := ticketKey(w.key), next.value()
	txn := lease.Txn{If: []lease.Condition{{Key: key, Revision: old.revision}}, Then: []lease.Write{{Key: key, Value: value}}}
	for _, turn := range slices.Sorted(maps.Keys(turns)) {
		txn.Then = append(txn.Then, lease.Write{Key: turn, Value: "taken"})
		if bound := turns[turn]; bound != unbounded {
			txn.If = append(txn.If, lease.Condition{Key: turn, VersionBelow: bound})
		}
	}
	// The watch may bring the echo before etcd's reply comes, so the write is noted first.
	if !w.outsideReconcile {
		w.cache.mu.Lock()
		w.shard.ownWrites[w.key] = append(w.shard.ownWrites[w.key], value)
		w.cache.mu.Unlock()
	}

	outcome, err := w.shard.commit(ctx, txn)
	if err != nil {
		// If the write lands after all, its echo must wake the workflow.
		w.cache.mu.Lock()
		delete(w.shard.ownWrites, w.key)
		w.cache.mu.Unlock()
		return err
	}
	written := *next
	written.revision, written.size = outcome.Revision, storedSize(w.key, value)
	if value == "" {
		written.revision, written.size = 0, 0
	}
	w.written, w.writtenAt = &written, outcome.Revision
	return nil
}
