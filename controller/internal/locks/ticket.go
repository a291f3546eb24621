package locks

import (
	"cmp"
	"encoding/json"
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A ticket is all that one workflow holds and waits for. Its exported fields are the value of its key in etcd.
// A ticket that is in the index is never changed: a write makes a new one.
type ticket struct {
	key   store.Key
	shard int
	// revision is the one at which its key last changed, or 0 if there is no key.
	revision int64
	// size is what it takes of its namespace's quota, once it is stored.
	size int

	Priority int32 `json:"priority,omitempty"`
	Created  int64 `json:"created,omitempty"`
	// Held is sorted.
	Held    []permit.Permit `json:"held,omitempty"`
	Waiting []waitEntry     `json:"waiting,omitempty"`
}

// A waitEntry says that Count of a workflow's requests wait for the same locks.
type waitEntry struct {
	Locks []permit.Lock `json:"locks"`
	// Limits has each lock's limit as the workflow's owner last read it, or 0 if the read failed.
	// Other replicas allocate by these, and so need not read a limit to see whose turn it is.
	Limits []int `json:"limits"`
	Count  int   `json:"count"`
	// Within lists, sorted, the workflow's nodes that keep their permits until one of the requests has been granted.
	Within []string `json:"within,omitempty"`
}

// addWait adds an entry for requests that are for the same locks. room is the bytes that the ticket has left for
// Within. Holders that do not fit are left out, which can only hide a deadlock.
func (t *ticket) addWait(requests []permit.Request, limits []int, room *int) {
	entry := waitEntry{Locks: requests[0].Locks, Limits: limits, Count: len(requests)}
	seen := map[string]bool{}
	for _, r := range requests {
		for _, holder := range r.Within {
			if size := len(holder) + len(`"",`); !seen[holder] && size <= *room {
				seen[holder], *room = true, *room-size
				entry.Within = append(entry.Within, holder)
			}
		}
	}
	slices.Sort(entry.Within)
	t.Waiting = append(t.Waiting, entry)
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

// parse ignores whatever it does not understand, which a newer version may have written.
func (t *ticket) parse(value string) {
	_ = json.Unmarshal([]byte(value), t)
	t.Waiting = slices.DeleteFunc(t.Waiting, func(w waitEntry) bool { return len(w.Locks) == 0 || len(w.Locks) != len(w.Limits) })
	slices.SortFunc(t.Held, permit.Compare)
}

// compare is negative if t is served before other.
func (t *ticket) compare(other *ticket) int {
	return cmp.Or(t.rank().Compare(other.rank()), cmp.Compare(t.key.UID, other.key.UID))
}

func (t *ticket) rank() permit.Rank {
	return permit.Rank{Priority: t.Priority, Created: t.Created, Namespace: t.key.Namespace, Name: t.key.Name}
}

// holdsAll reports whether the ticket has every permit that a request asks for.
func (t *ticket) holdsAll(r permit.Request) bool {
	return !slices.ContainsFunc(r.Locks, func(lock permit.Lock) bool { return !t.holds(permit.Permit{Holder: r.Holder, Lock: lock}) })
}

func (t *ticket) holds(p permit.Permit) bool {
	_, held := slices.BinarySearchFunc(t.Held, p, permit.Compare)
	return held
}

// holdsBesides reports whether the workflow holds a mutex or semaphore other than these. Parallelism does not count.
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

// union returns a new, sorted list of the permits that are in any of the lists.
func union(lists ...[]permit.Permit) []permit.Permit {
	all := slices.Concat(lists...)
	slices.SortFunc(all, permit.Compare)
	return slices.Compact(all)
}

// without returns a new list of the permits that are not among the others, which must be sorted.
func without(permits, others []permit.Permit) []permit.Permit {
	return slices.DeleteFunc(slices.Clone(permits), func(p permit.Permit) bool {
		_, found := slices.BinarySearchFunc(others, p, permit.Compare)
		return found
	})
}
