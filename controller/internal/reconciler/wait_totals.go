package reconciler

import (
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/reconciler/observe"
)

// AddWaits adds the shard's waiting workflows to the replica's totals.
func (r *Reconciler) AddWaits(totals observe.WaitTotals) {
	r.mu.Lock()
	memories := slices.Collect(maps.Values(r.memories))
	r.mu.Unlock()
	for _, mem := range memories {
		totals.Add(mem.observer)
	}
}
