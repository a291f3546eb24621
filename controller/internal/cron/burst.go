package cron

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/controller/internal/times"
)

const (
	// minBurst is how many CronWorkflows of a namespace have a held workflow at once while many are due.
	minBurst = 4
	// maxCountDelay is how long the commit that counts a result may wait for such a burst to end.
	maxCountDelay = 30 * time.Second
)

// countBy returns until when the commit may wait, or zero if it may not. It may if all that it does is to count recent results.
// No decision rests on that commit, since each reconcile counts again before it decides.
func (d *decision) countBy(stored record) (until time.Time) {
	rest := d.record
	rest.Active, rest.Succeeded, rest.Failed = stored.Active, stored.Succeeded, stored.Failed
	if !rest.equal(stored) {
		return time.Time{}
	}
	for _, c := range d.children {
		switch counted := c.finished() && stored.isActive(c.key.UID); {
		// The time is by another replica's clock.
		case c.held, counted && d.now.Sub(c.finishedAt).Abs() >= maxCountDelay:
			return time.Time{}
		case counted:
			until = times.Earliest(until, c.finishedAt.Add(maxCountDelay))
		}
	}
	return until
}

// A burst is those of a namespace's workflows that wait for their hold to go, and the CronWorkflows that wait until there are none.
type burst struct {
	held    childSets
	waiting map[store.Key]bool
}

// bursts has an entry for each namespace that has either.
type bursts map[string]burst

func (b bursts) heldBy(parent store.Key) childSet { return b[parent.Namespace].held[parent] }

// put takes the newest version of a child, held or not.
func (b bursts) put(parent store.Key, c child) {
	if c.waiting == nil {
		b.remove(parent, c.key.UID)
		return
	}
	if b[parent.Namespace].held == nil {
		b[parent.Namespace] = burst{childSets{}, map[store.Key]bool{}}
	}
	b[parent.Namespace].held.put(parent, c)
}

func (b bursts) remove(parent store.Key, uid types.UID) { b[parent.Namespace].held.remove(parent, uid) }

// takeIfOver returns the CronWorkflows that have waited for a namespace's burst, if that has ended.
func (b bursts) takeIfOver(namespace string) []store.Key {
	over := b[namespace]
	if len(over.held) > 0 {
		return nil
	}
	delete(b, namespace)
	return slices.SortedFunc(maps.Keys(over.waiting), store.Key.Compare)
}

// awaitBurst reports whether a CronWorkflow's namespace is starting many workflows, on any replica. If so, the
// CronWorkflow is among those returned for the event that ends the burst.
func (c *Cache) awaitBurst(key store.Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.bursts[key.Namespace]
	if len(b.held) < minBurst {
		return false
	}
	b.waiting[key] = true
	return true
}
