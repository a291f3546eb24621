package cron

import (
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// minBurst is how many workflows of a namespace are held at once while many of its CronWorkflows are due.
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
			until = sooner(until, c.finishedAt.Add(maxCountDelay))
		}
	}
	return until
}

// A burst is a namespace's held workflows, and the CronWorkflows that wait until it has none.
type burst struct {
	held    int
	waiting map[store.Key]bool
}

// bursts has an entry for each namespace that has either.
type bursts map[string]*burst

// count takes a child that enters the cache, with 1, or leaves it, with -1.
func (b bursts) count(c child, change int) {
	if !c.held {
		return
	}
	namespace := c.key.Namespace
	if b[namespace] == nil {
		b[namespace] = &burst{waiting: map[store.Key]bool{}}
	}
	b[namespace].held += change
}

// takeIfOver returns the CronWorkflows that have waited for a namespace's burst, if that has ended.
func (b bursts) takeIfOver(namespace string) []store.Key {
	over := b[namespace]
	if over == nil || over.held > 0 {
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
	if b == nil || b.held < minBurst {
		return false
	}
	b.waiting[key] = true
	return true
}
