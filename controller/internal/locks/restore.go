package locks

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/lease"
)

// After etcd is wiped, or after a take-over from Argo, workflows hold permits that no ticket lists.
// Nothing is granted until the owner of every shard has restored it:
//
//  1. ExpectFrom names the workflows that may hold a permit. The shard now awaits them.
//  2. Each is reconciled, and WorkflowLocks.Sync writes its ticket from what Kubernetes says.
//     If that takes too long, Reserve writes a ticket with all that the workflow could hold.
//  3. Once no workflow is awaited, MarkRestored writes the shard's key in RestoredFolder.

// ErrErased says that the shard's permits were deleted during the term. Only a new term can restore them.
var ErrErased = errors.New("the shard's permits were deleted from etcd")

// A List is one of the lists of Kubernetes objects with which a term begins.
type List uint8

// The lists. Only when it has all three does a shard know every workflow that may hold a permit.
const (
	WorkflowList List = 1 << iota
	IntakeList
	PodList
	allLists = WorkflowList | IntakeList | PodList
)

// ExpectFrom names the workflows that may hold a permit, going by one list. The lists may come in any order.
// It returns the workflows that the shard now awaits, each of which needs a reconcile.
//
// After a reshard, a workflow may still bear this shard's label and belong to another. Its own shard does not
// list it yet, so this one awaits it, and can only reserve for it.
func (s *ShardLocks) ExpectFrom(list List, keys []store.Key) (awaited []store.Key) {
	w := wakeup{shard: s}
	s.cache.mu.Lock()
	if s.listed != allLists && !s.wasRestored {
		for _, key := range keys {
			s.awaited[key] = true
		}
		s.listed |= list
		awaited, w.restore = keys, s.needsRestoreTask()
	}
	s.cache.mu.Unlock()
	w.send()
	return awaited
}

// Awaited returns the workflows that keep the shard from counting as restored. It is empty until all lists have come.
func (s *ShardLocks) Awaited() []store.Key {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	if !s.isRestoring() {
		return nil
	}
	return slices.SortedFunc(maps.Keys(s.awaited), store.Key.Compare)
}

// Awaits reports whether a workflow keeps the shard from counting as restored, even before all lists have come.
func (s *ShardLocks) Awaits(key store.Key) bool {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	return s.caughtUp && s.awaited[key] && !s.isRestored()
}

// MarkRestored tells the other shards that etcd has all of this one's holders.
// It does nothing if that is not so yet, or if etcd says so already.
func (s *ShardLocks) MarkRestored(ctx context.Context) error {
	s.cache.mu.Lock()
	needed, erased := s.needsMark(), s.wasRestored && !s.isRestored()
	txn := s.cache.marks.markTxn(s.shard, s.cache.shards, s.cache.markSuffix())
	s.cache.mu.Unlock()
	switch {
	case !needed:
		return nil
	case erased:
		return ErrErased
	}
	_, err := s.commit(ctx, txn)
	return err
}

// confirm notes that a workflow's ticket agrees with Kubernetes.
func (s *ShardLocks) confirm(key store.Key) {
	s.cache.mu.Lock()
	wasLast := s.awaited[key] && len(s.awaited) == 1
	delete(s.awaited, key)
	delete(s.reserved, key)
	s.cache.mu.Unlock()
	if wasLast {
		s.options.WakeRestore()
	}
}

// The caller of each of the following methods holds the cache's mutex.

// unconfirmed reports whether a workflow's ticket may lack some of its permits.
func (s *ShardLocks) unconfirmed(key store.Key) bool { return s.awaited[key] || s.reserved[key] }

// isMarked reports whether etcd has the shard's own mark.
func (s *ShardLocks) isMarked() bool { return s.cache.marks.has(s.shard, s.cache.shards) }

// isRestored reports whether etcd shows the shard's tickets to be complete, by its own mark or by those from before a reshard.
func (s *ShardLocks) isRestored() bool { return s.isMarked() || s.cache.granting() }

// isRestoring reports whether the shard has yet to be restored, and knows all the workflows that it awaits.
func (s *ShardLocks) isRestoring() bool {
	return s.caughtUp && s.listed == allLists && !s.wasRestored && !s.isRestored()
}

// needsMark reports whether the shard is restored, or was, and etcd lacks its mark.
func (s *ShardLocks) needsMark() bool {
	allSynced := s.listed == allLists && len(s.awaited) == 0
	return s.caughtUp && !s.isMarked() && (allSynced || s.wasRestored || s.isRestored())
}

func (s *ShardLocks) needsRestoreTask() bool { return s.isRestoring() || s.needsMark() }

// markSuffix ends the value of each mark in etcd. The cache keeps the values without it.
func (c *Cache) markSuffix() string {
	if c.Adopted == 0 {
		return ""
	}
	return "/" + strconv.FormatInt(c.Adopted, 10)
}

// restoreMarks holds the keys of RestoredFolder, by their full names. A shard's mark has the shard count as its value.
//
// Tickets do not depend on the shard count. So once every shard of some count is marked, the tickets are
// complete for good, and a reshard holds up no lock.
type restoreMarks map[string]lease.Entry

// restoredAll is the key which says that all tickets were complete under an earlier shard count.
const restoredAll = RestoredFolder + "all"

func restoredKey(shard int) string { return RestoredFolder + strconv.Itoa(shard) }

// has reports whether a shard is marked under this count. A mark under another count was about other workflows.
func (m restoreMarks) has(shard, count int) bool {
	return m[restoredKey(shard)].Value == strconv.Itoa(count)
}

// firstUnmarked returns the first shard that is not marked under this count, or -1.
func (m restoreMarks) firstUnmarked(count int) int {
	for shard := range count {
		if !m.has(shard, count) {
			return shard
		}
	}
	return -1
}

// proof reports whether the marks show that all tickets are complete, and returns one key that is a part of the proof.
// The keys are only ever deleted together, so while that one is unchanged the proof holds.
func (m restoreMarks) proof() (_ lease.Entry, complete bool) {
	if all, ok := m[restoredAll]; ok {
		return all, true
	}
	first := m[restoredKey(0)]
	count, err := strconv.Atoi(first.Value)
	return first, err == nil && count > 0 && m.firstUnmarked(count) < 0
}

// markTxn returns the transaction that marks a shard. A shard is marked even where restoredAll would do,
// because replicas of the first version of Oarlock read only the shards' marks.
func (m restoreMarks) markTxn(shard, count int, suffix string) lease.Txn {
	txn := lease.Txn{Then: []lease.Write{{Key: restoredKey(shard), Value: strconv.Itoa(count) + suffix}}}
	if proof, complete := m.proof(); complete {
		// The new mark overwrites one of the old count, which would break the proof. So restoredAll takes over from it.
		txn.If = []lease.Condition{{Key: proof.Key, Revision: proof.Revision}}
		if proof.Key != restoredAll {
			txn.Then = append(txn.Then, lease.Write{Key: restoredAll, Value: "true" + suffix})
		}
	}
	return txn
}
