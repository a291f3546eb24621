package ttl

import (
	"cmp"
	"slices"

	"oarlock.dev/oarlock/controller/internal/store"
)

// shelf keeps the workflows of one phase that were created last. Whatever falls off it is
// surplus, in whichever order they came, so it never holds more than its limit.
type shelf struct {
	limit int
	// kept holds each one's removal, due at its creation, oldest first.
	kept  []*task
	byKey map[store.Key]*task
}

func newShelf(limit int) *shelf { return &shelf{limit: limit, byKey: map[store.Key]*task{}} }

func (s *shelf) search(t *task) int {
	i, _ := slices.BinarySearchFunc(s.kept, t, func(a, b *task) int {
		return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.key.Name, b.key.Name), cmp.Compare(a.key.UID, b.key.UID))
	})
	return i
}

// add returns the workflow that no longer fits, or nil.
func (s *shelf) add(t *task) (surplus *task) {
	i := s.search(t)
	if i == 0 && len(s.kept) == s.limit {
		return t
	}
	s.kept, s.byKey[t.key] = slices.Insert(s.kept, i, t), t
	if len(s.kept) > s.limit {
		surplus, s.kept = s.kept[0], s.kept[1:]
		delete(s.byKey, surplus.key)
	}
	return surplus
}

func (s *shelf) remove(key store.Key) {
	if t := s.byKey[key]; t != nil {
		i := s.search(t)
		s.kept = slices.Delete(s.kept, i, i+1)
		delete(s.byKey, key)
	}
}
