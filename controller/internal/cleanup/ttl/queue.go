package ttl

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/store"
)

// A task takes about half a kilobyte.
const (
	// maxTasks bounds the delayQueues of one kind, over all shards together.
	maxTasks = 50_000
	// minTasks is the least that one gets, so that a list is always worth its cost.
	minTasks = 1000
)

// A delayQueue holds the tasks that are due first, up to a limit that namespaces share evenly.
// When it is full it drops half, and remembers for each namespace from when on tasks are missing.
type delayQueue struct {
	limit int
	tasks map[store.Key]*task
	// full, unless nil, is called whenever tasks are dropped.
	full func()
	// cutoffs has an entry for each namespace of which some task was dropped.
	cutoffs map[string]cutoff
	// overflowed says that a task was dropped whose workflow's TTL is not known. It could be due at any time, whatever the cutoffs say.
	overflowed bool
}

// A cutoff is where a namespace's tasks were cut short.
type cutoff struct {
	// due is when the first task that was dropped is due.
	due time.Time
	// kept is how many tasks stayed.
	kept int
}

func newDelayQueue(o Options) delayQueue {
	limit := max(maxTasks/max(o.Shards, 1), minTasks)
	return delayQueue{limit: limit, full: o.Full, tasks: map[store.Key]*task{}, cutoffs: map[string]cutoff{}}
}

// add queues a task, unless it lies past its namespace's cutoff. It returns the workflows whose tasks it added or dropped.
func (q *delayQueue) add(t *task) (affected []store.Key) {
	if c, ok := q.cutoffs[t.key.Namespace]; ok && t.due.After(c.due) {
		return nil
	}
	q.tasks[t.key] = t
	affected = []store.Key{t.key}
	if len(q.tasks) <= q.limit {
		return affected
	}
	all := slices.SortedFunc(maps.Values(q.tasks), func(a, b *task) int {
		return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.key.UID, b.key.UID))
	})
	// Put every namespace's first task before any second one, and so on. Dropping the later half then hits the largest namespaces.
	counts, rank := map[string]int{}, make(map[*task]int, len(all))
	for _, t := range all {
		rank[t] = counts[t.key.Namespace]
		counts[t.key.Namespace]++
	}
	slices.SortStableFunc(all, func(a, b *task) int { return cmp.Compare(rank[a], rank[b]) })
	for _, t := range slices.Backward(all[len(all)/2:]) {
		delete(q.tasks, t.key)
		q.cutoffs[t.key.Namespace] = cutoff{due: t.due, kept: rank[t]}
		q.overflowed = q.overflowed || t.action == inspect
		affected = append(affected, t.key)
	}
	if q.full != nil {
		q.full()
	}
	return affected
}

// needsRelist reports whether some namespace's dropped tasks are due, and most of those that stayed are done.
// It does not wait for all of them, since a few may never succeed.
func (q *delayQueue) needsRelist(now time.Time) bool {
	if q.overflowed || len(q.cutoffs) == 0 {
		return q.overflowed
	}
	left := map[string]int{}
	for key := range q.tasks {
		left[key.Namespace]++
	}
	for namespace, c := range q.cutoffs {
		if !now.Before(c.due) && left[namespace] <= c.kept/5 {
			return true
		}
	}
	return false
}
