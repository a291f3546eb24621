package gc

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/store"
)

// task is what one version of a finished workflow needs.
type task struct {
	key             store.Key
	resourceVersion string
	action          action
	due             time.Time
	// cron is the CronWorkflow that has to count it first, and countBy how long that is waited for.
	cron    store.Key
	countBy time.Time

	failures int
}

type action int

const (
	// inspect reads a workflow whose metadata does not tell its TTL.
	inspect action = iota
	archive
	remove
)

// agenda holds the tasks that are due first, up to a limit.
type agenda struct {
	limit int
	tasks map[store.Key]*task
	// horizon, unless it is zero, is when the first task that did not fit is due.
	horizon time.Time
	// blind says that a workflow did not fit whose TTL is not known, so that the horizon means nothing.
	blind bool
}

// add returns the workflows that it took on or dropped.
func (a *agenda) add(t *task) (changed []store.Key) {
	if !a.horizon.IsZero() && t.due.After(a.horizon) {
		return nil
	}
	a.tasks[t.key], changed = t, []store.Key{t.key}
	if len(a.tasks) <= a.limit {
		return changed
	}
	all := slices.SortedFunc(maps.Values(a.tasks), func(a, b *task) int { return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.key.UID, b.key.UID)) })
	later := all[len(all)/2:]
	a.horizon = later[0].due
	for _, t := range later {
		delete(a.tasks, t.key)
		changed, a.blind = append(changed, t.key), a.blind || t.action == inspect
	}
	return changed
}

// exhausted reports whether it is time for what did not fit. A few tasks may never succeed.
func (a *agenda) exhausted(now time.Time) bool {
	return a.blind || !a.horizon.IsZero() && !now.Before(a.horizon) && len(a.tasks) <= a.limit/10
}
