package locks

import (
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
)

// series holds the labels of Argo's metrics of one lock.
type series struct{ kind, storage, name, namespace string }

func seriesOf(lock permit.Lock) series {
	s := series{kind: "semaphore", storage: "configmap"}
	if s.namespace, _, s.name = lock.Parts(); lock.IsMutex() {
		s.kind = "mutex"
	}
	if lock.InDatabase() {
		s.storage = "database"
	}
	return s
}

func (s series) values() []string { return []string{s.kind, s.storage, s.name, s.namespace} }

// countTaken charges the series to the workflow's namespace, as the lock may lie in any.
func countTaken(namespace string, permits []permit.Permit) {
	for _, p := range permits {
		if !p.Lock.IsParallelism() {
			metrics.LocksTaken.IncFor(namespace, seriesOf(p.Lock).values()...)
		}
	}
}

// CollectGauges sets metrics.LocksHeld and metrics.LocksPending, for the workflows of the desks' shards.
func CollectGauges(r metrics.Reading, desks []*ShardLocks) {
	uses := map[use]counts{}
	for _, d := range desks {
		d.count(uses)
	}
	for u, n := range uses {
		if !u.lock.IsParallelism() {
			r.AddFor(u.namespace, metrics.LocksHeld, float64(n.held), seriesOf(u.lock).values()...)
			r.AddFor(u.namespace, metrics.LocksPending, float64(n.pending), seriesOf(u.lock).values()...)
		}
	}
}

// A use is a lock, and a namespace whose workflows hold it or wait for it.
type use struct {
	lock      permit.Lock
	namespace string
}

type counts struct{ held, pending int }

func (d *ShardLocks) count(uses map[use]counts) {
	d.table.mu.Lock()
	defer d.table.mu.Unlock()
	for _, t := range d.table.tickets {
		if t.shard != d.shard {
			continue
		}
		add := func(lock permit.Lock, held, pending int) {
			u := use{lock, t.key.Namespace}
			uses[u] = counts{uses[u].held + held, uses[u].pending + pending}
		}
		for _, p := range t.Held {
			add(p.Lock, 1, 0)
		}
		for _, w := range t.Waiting {
			for _, lock := range w.Locks {
				add(lock, 0, w.Count)
			}
		}
	}
}
