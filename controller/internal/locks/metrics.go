package locks

import (
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
)

// labelValues returns the labels that Argo's metrics give a lock.
func labelValues(lock permit.Lock) []string {
	namespace, _, name := lock.Parts()
	kind, storage := "semaphore", "configmap"
	if lock.IsMutex() {
		kind = "mutex"
	}
	if lock.InDatabase() {
		storage = "database"
	}
	return []string{kind, storage, name, namespace}
}

// countTaken counts grants. A new series is charged to the workflow's namespace, since a workflow may name a lock in any.
func countTaken(namespace string, permits []permit.Permit) {
	for _, p := range permits {
		if !p.Lock.IsParallelism() {
			metrics.LocksTaken.IncFor(namespace, labelValues(p.Lock)...)
		}
	}
}

// CollectGauges sets metrics.LocksHeld, metrics.LocksPending and metrics.Deadlocked, for the workflows of the given shards.
func CollectGauges(r metrics.Reading, shards []*ShardLocks) {
	collectDeadlocks(r, shards)
	// A use is a lock, and a namespace whose workflows hold it or wait for it.
	type use struct {
		lock      permit.Lock
		namespace string
	}
	type counts struct{ held, pending int }
	uses := map[use]counts{}
	add := func(u use, held, pending int) { uses[u] = counts{uses[u].held + held, uses[u].pending + pending} }
	for _, s := range shards {
		s.cache.mu.Lock()
		for key, t := range s.cache.tickets {
			if t.shard != s.shard {
				continue
			}
			for _, p := range t.Held {
				add(use{p.Lock, key.Namespace}, 1, 0)
			}
			for _, entry := range t.Waiting {
				for _, lock := range entry.Locks {
					add(use{lock, key.Namespace}, 0, entry.Count)
				}
			}
		}
		s.cache.mu.Unlock()
	}
	for u, n := range uses {
		if !u.lock.IsParallelism() {
			r.AddFor(u.namespace, metrics.LocksHeld, float64(n.held), labelValues(u.lock)...)
			r.AddFor(u.namespace, metrics.LocksPending, float64(n.pending), labelValues(u.lock)...)
		}
	}
}
