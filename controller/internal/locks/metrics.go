package locks

import (
	"oarlock.dev/oarlock/controller/internal/metrics"
	"oarlock.dev/oarlock/controller/internal/permit"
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

func countTaken(permits []permit.Permit) {
	for _, p := range permits {
		if !p.Lock.IsSlot() {
			metrics.LocksTaken.Inc(seriesOf(p.Lock).values()...)
		}
	}
}

// Report sets metrics.LocksHeld and metrics.LocksPending, for the workflows of the desks' shards.
func Report(r metrics.Reading, desks []*Desk) {
	held, pending := map[permit.Lock]int{}, map[permit.Lock]int{}
	for _, d := range desks {
		d.count(held, pending)
	}
	for lock := range held {
		if !lock.IsSlot() {
			r.Add(metrics.LocksHeld, float64(held[lock]), seriesOf(lock).values()...)
			r.Add(metrics.LocksPending, float64(pending[lock]), seriesOf(lock).values()...)
		}
	}
}

// count gives held an entry for each lock that it counts in either map.
func (d *Desk) count(held, pending map[permit.Lock]int) {
	d.table.mu.Lock()
	defer d.table.mu.Unlock()
	for _, t := range d.table.tickets {
		if t.shard != d.shard {
			continue
		}
		for _, p := range t.Held {
			held[p.Lock]++
		}
		for _, w := range t.Waiting {
			for _, lock := range w.Locks {
				held[lock], pending[lock] = max(held[lock], 0), pending[lock]+w.Count
			}
		}
	}
}
