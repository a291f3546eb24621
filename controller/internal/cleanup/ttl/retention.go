package ttl

import (
	"cmp"
	"slices"

	"oarlock.dev/oarlock/controller/internal/store"
)

// retention holds the newest workflows of one phase, up to the retentionPolicy's limit. A workflow that is pushed out has
// that many newer ones, whatever the order in which they were seen. So it can be deleted at once, and need not be remembered.
type retention struct {
	limit int
	// kept holds, oldest first, the task that would delete each workflow. Its due time is the workflow's creation.
	kept  []*task
	byKey map[store.Key]*task
}

func newRetention(limit int) *retention {
	return &retention{limit: limit, byKey: map[store.Key]*task{}}
}

func (r *retention) search(t *task) int {
	i, _ := slices.BinarySearchFunc(r.kept, t, func(a, b *task) int {
		return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.key.Name, b.key.Name), cmp.Compare(a.key.UID, b.key.UID))
	})
	return i
}

// add adds a workflow, and returns the one that is pushed out, which may be that very one. It returns nil if all fit.
func (r *retention) add(t *task) (surplus *task) {
	i := r.search(t)
	// This is the common case in a long list, and saves moving all that are kept.
	if i == 0 && len(r.kept) == r.limit {
		return t
	}
	r.kept, r.byKey[t.key] = slices.Insert(r.kept, i, t), t
	if len(r.kept) > r.limit {
		surplus, r.kept = r.kept[0], r.kept[1:]
		delete(r.byKey, surplus.key)
	}
	return surplus
}

func (r *retention) remove(key store.Key) {
	if t := r.byKey[key]; t != nil {
		i := r.search(t)
		r.kept = slices.Delete(r.kept, i, i+1)
		delete(r.byKey, key)
	}
}
