package locks

import (
	"cmp"
	"encoding/json"
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A ticket is all that one workflow holds and waits for. It is never changed once it is shared.
type ticket struct {
	key   store.Key
	shard int
	// revision is that of its key, or 0 if there is none.
	revision int64
	// size is what it takes of its namespace's quota, once it is stored.
	size int

	Priority int32 `json:"priority,omitempty"`
	Created  int64 `json:"created,omitempty"`
	// Held is sorted.
	Held    []permit.Permit `json:"held,omitempty"`
	Waiting []want          `json:"waiting,omitempty"`
}

// A want is those of a workflow's wishes that are for the same locks.
type want struct {
	Locks []permit.Lock `json:"locks"`
	// Limits are the locks' as last read by the workflow's owner, and 0 where that failed.
	Limits []int `json:"limits"`
	Count  int   `json:"count"`
}

func (t *ticket) empty() bool { return len(t.Held)+len(t.Waiting) == 0 }

// value is what the ticket's key holds, or "" if it should not exist.
func (t *ticket) value() string {
	if t.empty() {
		return ""
	}
	text, _ := json.Marshal(t) // It holds nothing that could fail.
	return string(text)
}

// parse passes over whatever it does not understand, which a newer version may have written.
func (t *ticket) parse(value string) {
	_ = json.Unmarshal([]byte(value), t)
	t.Waiting = slices.DeleteFunc(t.Waiting, func(w want) bool { return len(w.Locks) == 0 || len(w.Locks) != len(w.Limits) })
	slices.SortFunc(t.Held, permit.Compare)
}

func (t *ticket) compare(other *ticket) int {
	if order := t.rank().Compare(other.rank()); order != 0 {
		return order
	}
	return cmp.Compare(t.key.UID, other.key.UID)
}

func (t *ticket) rank() permit.Rank {
	return permit.Rank{Priority: t.Priority, Created: t.Created, Namespace: t.key.Namespace, Name: t.key.Name}
}

func (t *ticket) holds(p permit.Permit) bool { return contains(t.Held, p) }

// holdsBesides reports whether the workflow holds some lock other than these.
func (t *ticket) holdsBesides(locks []permit.Lock) bool {
	return slices.ContainsFunc(t.Held, func(p permit.Permit) bool { return !p.Lock.IsParallelism() && !slices.Contains(locks, p.Lock) })
}

// limits returns the limits that the ticket gives for each list of locks, by permit.SetKey.
func (t *ticket) limits() map[string][]int {
	limits := make(map[string][]int, len(t.Waiting))
	for _, w := range t.Waiting {
		limits[permit.SetKey(w.Locks)] = w.Limits
	}
	return limits
}

func contains(sorted []permit.Permit, p permit.Permit) bool {
	_, found := slices.BinarySearchFunc(sorted, p, permit.Compare)
	return found
}

// union returns a new, sorted list.
func union(lists ...[]permit.Permit) []permit.Permit {
	all := slices.Concat(lists...)
	slices.SortFunc(all, permit.Compare)
	return slices.Compact(all)
}

// without returns a new list of the permits that are not among the sorted others.
func without(permits, others []permit.Permit) []permit.Permit {
	return slices.DeleteFunc(slices.Clone(permits), func(p permit.Permit) bool { return contains(others, p) })
}

func (t *ticket) holdsAll(w permit.Request) bool {
	return !slices.ContainsFunc(w.Locks, func(l permit.Lock) bool { return !t.holds(permit.Permit{Holder: w.Holder, Lock: l}) })
}
