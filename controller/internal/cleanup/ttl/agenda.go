package ttl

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

	failures store.Failures
}

type action int

const (
	// inspect reads a workflow whose metadata does not tell its TTL.
	inspect action = iota
	archive
	remove
)

// agenda holds the tasks that are due first, up to a limit. Namespaces share that evenly.
type agenda struct {
	limit int
	tasks map[store.Key]*task
	// horizons has an entry for each namespace of which some task did not fit.
	horizons map[string]horizon
	// blind says that a workflow did not fit whose TTL is not known, so that its horizon means nothing.
	blind bool
}

type horizon struct {
	// due is when the first task that did not fit is.
	due time.Time
	// kept is how many did.
	kept int
}

func newAgenda() agenda {
	return agenda{limit: maxTasks, tasks: map[store.Key]*task{}, horizons: map[string]horizon{}}
}

// add returns the workflows that it took on or dropped.
func (a *agenda) add(t *task) (changed []store.Key) {
	if h, ok := a.horizons[t.key.Namespace]; ok && t.due.After(h.due) {
		return nil
	}
	a.tasks[t.key], changed = t, []store.Key{t.key}
	if len(a.tasks) <= a.limit {
		return changed
	}
	all := slices.SortedFunc(maps.Values(a.tasks), func(a, b *task) int { return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.key.UID, b.key.UID)) })
	// Every namespace's first task goes before any second one.
	counts, place := map[string]int{}, make(map[*task]int, len(all))
	for _, t := range all {
		place[t] = counts[t.key.Namespace]
		counts[t.key.Namespace]++
	}
	slices.SortStableFunc(all, func(a, b *task) int { return cmp.Compare(place[a], place[b]) })
	for _, t := range slices.Backward(all[len(all)/2:]) {
		delete(a.tasks, t.key)
		a.horizons[t.key.Namespace] = horizon{due: t.due, kept: place[t]}
		changed, a.blind = append(changed, t.key), a.blind || t.action == inspect
	}
	return changed
}

// exhausted reports whether it is time for what did not fit of some namespace. A few tasks may never succeed.
func (a *agenda) exhausted(now time.Time) bool {
	if a.blind || len(a.horizons) == 0 {
		return a.blind
	}
	left := map[string]int{}
	for key := range a.tasks {
		left[key.Namespace]++
	}
	for namespace, h := range a.horizons {
		if !now.Before(h.due) && left[namespace] <= h.kept/5 {
			return true
		}
	}
	return false
}
