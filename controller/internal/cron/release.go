package cron

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/controller/internal/times"
)

// releaseGrace is how long after its creation a workflow's hold is left for its first commit to remove. The workflow's
// owner may be busy, or of a version that does not look for held workflows.
const releaseGrace = 5 * time.Second

// waitsForTerminations reports whether the workflow at an index of the active list replaces others, which come first.
func waitsForTerminations(policy spec.ConcurrencyPolicy, index int) bool {
	return policy == spec.Replace && index > 0
}

// releasedBy returns the UIDs of the workflows that a version of a CronWorkflow lets run, even if they are still held.
func releasedBy(o *store.Object) map[types.UID]bool {
	written, r := decode(o)
	var fields struct {
		ConcurrencyPolicy spec.ConcurrencyPolicy `json:"concurrencyPolicy"`
	}
	if json.Unmarshal(written, &fields) != nil {
		return nil
	}
	released := map[types.UID]bool{}
	for i, ref := range r.Active {
		released[ref.UID] = !waitsForTerminations(fields.ConcurrencyPolicy, i)
	}
	return released
}

// Released names those of a CronWorkflow's held workflows that may run. The owner of each may start it
// without waiting for the label to go. However stale the cache is, a commit has recorded them, and that is never undone.
func (c *Cache) Released(key store.Key) (workflows []*store.Object) {
	c.mu.Lock()
	cron, anyWaiting := c.crons[key], len(c.bursts.heldBy(key)) > 0
	c.mu.Unlock()
	if cron == nil || !anyWaiting {
		return nil
	}
	released := cron.released()

	c.mu.Lock()
	defer c.mu.Unlock()
	waiting := c.bursts.heldBy(key)
	// A tenant can make either set large, and this is called for each of their events.
	candidates := maps.Keys(waiting)
	if len(released) < len(waiting) {
		candidates = maps.Keys(released)
	}
	for uid := range candidates {
		if wf := waiting[uid].waiting; wf != nil && released[uid] {
			workflows = append(workflows, wf)
		}
	}
	slices.SortFunc(workflows, func(a, b *store.Object) int { return a.Key().Compare(b.Key()) })
	return workflows
}

// keepContent takes the whole of a held workflow. [Cache.Released] returns that for as long as it is the newest known version,
// which saves a read if the workflow's shard is this replica's.
func (c *Cache) keepContent(wf *store.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	parent := c.parents[wf.UID]
	if held := c.bursts.heldBy(parent)[wf.UID]; held.resourceVersion == wf.ResourceVersion {
		held.waiting = wf
		c.bursts.put(parent, held)
	}
}

// leaveHolds takes out of the actions the holds that are still their workflows' owners' to remove, which saves a write
// for each. It returns when the first of those will be overdue, or zero if there is none.
func (d *decision) leaveHolds(actions *childActions) (overdueAt time.Time) {
	actions.removeHold = slices.DeleteFunc(actions.removeHold, func(c child) bool {
		wf, index := c.waiting, d.activeIndex(c.key.UID)
		if wf == nil || index < 0 || waitsForTerminations(d.cron.ConcurrencyPolicy, index) ||
			wf.Labels[api.LabelInstanceID] != d.cron.Meta.Labels[api.LabelInstanceID] {
			return false
		}
		// The creation time is by the API server's clock. If that is far from ours, the hold is removed at once.
		if d.now.Sub(wf.CreationTimestamp.Time).Abs() >= releaseGrace {
			return false
		}
		overdueAt = times.Earliest(overdueAt, wf.CreationTimestamp.Add(releaseGrace))
		return true
	})
	return overdueAt
}
