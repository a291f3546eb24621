package locks

import (
	"cmp"
	"encoding/json"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// The keys, under the installation's prefix.
const (
	// ticketsFolder is followed by NAMESPACE/NAME/UID.
	ticketsFolder = "permits/tickets/"
	// turnsFolder is followed by a number. Whoever takes a permit rewrites the key that its lock hashes to.
	turnsFolder = "permits/turns/"
	// RestoredFolder is followed by a shard, whose tickets agree with Kubernetes from then on. Its keys must
	// be deleted after another controller has granted locks, so that none is granted until its holders are counted.
	RestoredFolder = "permits/restored/"
	rateKey        = "permits/rate"
)

// turnKeys is how many keys all locks share. One for each lock would outlive it.
const turnKeys = 32

func ticketKey(key store.Key) string { return ticketsFolder + key.String() + "/" + string(key.UID) }

func workflowOf(key string) (store.Key, bool) {
	rest, ok := strings.CutPrefix(key, ticketsFolder)
	parts := strings.Split(rest, "/")
	if !ok || len(parts) != 3 {
		return store.Key{}, false
	}
	return store.Key{Namespace: parts[0], Name: parts[1], UID: types.UID(parts[2])}, true
}

func turnKey(lock permit.Lock) string {
	hash := fnv.New32a()
	hash.Write([]byte(lock))
	return turnsFolder + strconv.Itoa(int(hash.Sum32()%turnKeys))
}

// A ticket is all that one workflow holds and waits for. It is never changed once it is shared.
type ticket struct {
	key   store.Key
	shard int
	// revision is that of its key, or 0 if there is none.
	revision int64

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
	return slices.ContainsFunc(t.Held, func(p permit.Permit) bool { return !p.Lock.IsSlot() && !slices.Contains(locks, p.Lock) })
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
