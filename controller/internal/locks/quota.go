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

// What one workflow's ticket may list.
const (
	maxHeldBytes = 512 << 10
	// maxWantedBytes is for the names of the locks that it waits for.
	maxWantedBytes = 64 << 10
)

// What one namespace may take of etcd. The chart gives etcd 512 MiB, and it keeps every version of a key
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
	errTicketFull    = QuotaError(fmt.Sprintf("the workflow's permits take %d KiB, which is the limit", maxHeldBytes>>10))
	errNamespaceFull = QuotaError(fmt.Sprintf("the namespace's holders and waiters take %d MiB or more of etcd, which is the limit", maxQueuedBytes>>20))
	errTooManyWrites = QuotaError(fmt.Sprintf("the namespace's holders and waiters change by more than %d KiB a second, which is the limit", writtenPerSecond>>10))
)

// quotas measures each namespace's use of etcd. Every replica sees every write, so all come to the same figures.
type quotas struct {
	now    func() time.Time
	stored map[string]int
	// paidOff is when a namespace's writes so far would have ended, had they been made at the rate that is allowed.
	paidOff map[string]time.Time
	// tidied is when paidOff last lost the times that have passed.
	tidied time.Time
}

func storedSize(key store.Key, value string) int {
	return len(ticketKey(key)) + len(value) + writeOverhead
}

func timeToWrite(bytes int) time.Duration {
	return time.Duration(bytes) * time.Second / writtenPerSecond
}

func (q *quotas) resize(namespace string, by int) {
	if q.stored[namespace] += by; q.stored[namespace] == 0 {
		delete(q.stored, namespace)
	}
}

func (q *quotas) countWrite(namespace string, size int) {
	now := q.now()
	if now.Sub(q.tidied) > time.Minute {
		maps.DeleteFunc(q.paidOff, func(_ string, at time.Time) bool { return at.Before(now) })
		q.tidied = now
	}
	q.paidOff[namespace] = now.Add(max(q.paidOff[namespace].Sub(now), 0) + timeToWrite(size))
}

// check returns why a ticket may not take another's place now, or nil. One that is empty always may.
func (q *quotas) check(old, next *ticket) error {
	if next.empty() {
		return nil
	}
	namespace, size, limit := old.key.Namespace, storedSize(old.key, next.value()), maxStoredBytes
	if len(next.Held) == 0 {
		limit = maxQueuedBytes
	}
	switch {
	case size > old.size && q.stored[namespace]+size-old.size > limit:
		return errNamespaceFull
	case q.paidOff[namespace].Sub(q.now()) > timeToWrite(writeBurst-min(headroom*size, writeBurst/2)):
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
