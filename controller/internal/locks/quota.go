package locks

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// These bound the ticket of one workflow.
const (
	// maxHeldBytes is for the permits that it holds, as JSON.
	maxHeldBytes = 512 << 10
	// maxWaitingBytes is for the names of the locks that it waits for.
	maxWaitingBytes = 64 << 10
	// maxWithinBytes is for the IDs of the holders that those waits hold up.
	maxWithinBytes = 64 << 10
)

// These bound what one namespace takes of etcd. The chart gives etcd 512 MiB, and etcd keeps every version of a key
// for 10 to 20 minutes. In that time a namespace can write about 180 MiB.
const (
	// Above maxQueuedBytes only tickets that hold a permit may grow, so that a full queue still drains.
	maxQueuedBytes = 16 << 20
	maxStoredBytes = 24 << 20

	writtenPerSecond = 128 << 10
	writeBurst       = 32 << 20
	// headroom makes a write wait until that many of its size would fit, so that small tickets go before large ones.
	headroom = 32
	// writeOverhead is what etcd stores of a write besides the ticket's key and value.
	writeOverhead = 128
)

// A QuotaError says that a ticket cannot be written for now. Try again later.
type QuotaError string

func (e QuotaError) Error() string { return string(e) }

var (
	errTicketFull    = overQuota("the workflow's permits take %d KiB", maxHeldBytes>>10)
	errNamespaceFull = overQuota("the namespace's holders and waiters take %d MiB or more of etcd", maxQueuedBytes>>20)
	errTooManyWrites = overQuota("the namespace's holders and waiters change by more than %d KiB a second", writtenPerSecond>>10)
)

func overQuota(format string, limit int) error {
	return QuotaError(fmt.Sprintf(format, limit) + ", which is the limit")
}

// quotas measures each namespace's use of etcd. Every replica sees every write, so all come to the same figures.
type quotas struct {
	now func() time.Time
	// stored is the size of each namespace's tickets, in bytes.
	stored map[string]int
	// fullAt is a token bucket of written bytes for each namespace, kept as the time at which the bucket is full again.
	fullAt map[string]time.Time
	// pruned is when the buckets that are full were last dropped from fullAt.
	pruned time.Time
}

func storedSize(key store.Key, value string) int {
	return len(ticketKey(key)) + len(value) + writeOverhead
}

func timeToWrite(bytes int) time.Duration {
	return time.Duration(bytes) * time.Second / writtenPerSecond
}

func (q *quotas) resize(namespace string, by int) {
	q.stored[namespace] += by
	if q.stored[namespace] == 0 {
		delete(q.stored, namespace)
	}
}

func (q *quotas) countWrite(namespace string, size int) {
	now := q.now()
	if now.Sub(q.pruned) > time.Minute {
		maps.DeleteFunc(q.fullAt, func(_ string, at time.Time) bool { return at.Before(now) })
		q.pruned = now
	}
	q.fullAt[namespace] = now.Add(max(q.fullAt[namespace].Sub(now), 0) + timeToWrite(size))
}

// check returns a QuotaError if next may not replace old now. Deleting a ticket is always allowed.
func (q *quotas) check(old, next *ticket) error {
	if next.empty() {
		return nil
	}
	namespace, size := old.key.Namespace, storedSize(old.key, next.value())
	limit := maxStoredBytes
	if len(next.Held) == 0 {
		limit = maxQueuedBytes
	}
	switch {
	case size > old.size && q.stored[namespace]+size-old.size > limit:
		return errNamespaceFull
	case q.fullAt[namespace].Sub(q.now()) > timeToWrite(writeBurst-min(headroom*size, writeBurst/2)):
		return errTooManyWrites
	}
	return nil
}

// room returns how many bytes of permits a ticket may gain.
func (q *quotas) room(t *ticket) int {
	return min(maxHeldBytes-sizeOf(t.Held), maxStoredBytes-q.stored[t.key.Namespace])
}

func sizeOf(permits []permit.Permit) int {
	text, _ := json.Marshal(permits) // It holds nothing that could fail.
	return len(text)
}

// fitting returns, in order, the permits for which there is room.
func fitting(permits []permit.Permit, room int) []permit.Permit {
	return slices.DeleteFunc(permits, func(p permit.Permit) bool {
		size := sizeOf([]permit.Permit{p})
		if size > room {
			return true
		}
		room -= size
		return false
	})
}
