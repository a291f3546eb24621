package locks

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/locks/ratelimit"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/lease"
	"oarlock.dev/oarlock/shard"
)

// maxWoken is how many of a replica's waiters for the same locks are woken at once.
// More would only fail each other's transactions, and each grant wakes the next.
const maxWoken = 4

// Etcd carries out transactions. A *lease.Session is one.
type Etcd interface {
	Commit(context.Context, lease.Txn) (lease.Outcome, error)
}

// A Cache mirrors the lock state in etcd for one session. Its methods may be called concurrently.
type Cache struct {
	// Adopted is the generation of the split in which Oarlock last got a namespace from Argo, or 0. Set it before Apply.
	// Argo has granted locks there, so the marks of shards that were restored before then count for nothing.
	Adopted int64

	etcd    Etcd
	shards  int
	limiter *ratelimit.Limiter

	// mu guards the fields below, and also those of every ShardLocks.
	mu sync.Mutex
	// revision is the revision of etcd that the mirror has reached.
	revision int64
	index
	marks  restoreMarks
	quotas quotas
	// turns holds the version of each turn key.
	turns map[string]int64
	// started holds this replica's shards, by number.
	started map[int]*ShardLocks
}

// NewCache returns an empty cache, for an installation with that many shards. Pass its Apply to lease.Session.Mirror.
func NewCache(etcd Etcd, shards int) *Cache {
	c := &Cache{etcd: etcd, shards: shards, limiter: ratelimit.New(), started: map[int]*ShardLocks{}}
	c.quotas = quotas{now: time.Now, fullAt: map[string]time.Time{}}
	c.reset()
	return c
}

func (c *Cache) reset() {
	c.index, c.marks, c.turns = newIndex(), restoreMarks{}, map[string]int64{}
	c.quotas.stored = map[string]int{}
	c.limiter.Forget()
}

// An update collects the consequences of one call of Apply.
type update struct {
	// locks lists those whose holders or waiters have changed. If allLocks is set, any waiter's turn may have come.
	locks    []permit.Lock
	allLocks bool
	// pausedOrResumed says that granting has stopped for a restore, or has begun again after one.
	pausedOrResumed bool
	// wakeups has an entry for each of this replica's shards.
	wakeups map[int]*wakeup
}

// wake notes that a workflow needs a reconcile. It reports false if the shard is another replica's.
func (u *update) wake(shard int, key store.Key) bool {
	w := u.wakeups[shard]
	if w != nil {
		w.workflows = append(w.workflows, key)
	}
	return w != nil
}

// Apply records changes that the watch brings, and wakes the workflows that have to act on them.
func (c *Cache) Apply(changes lease.Changes) {
	u := &update{allLocks: changes.Whole, wakeups: map[int]*wakeup{}}
	c.mu.Lock()
	for number, s := range c.started {
		u.wakeups[number] = &wakeup{shard: s}
	}
	wasGranting := c.granting()
	if changes.Whole {
		c.reset()
	}
	for _, entry := range changes.Entries {
		c.applyEntry(entry, u)
		if key, ok := workflowOf(entry.Key); ok && !changes.Whole {
			c.quotas.countWrite(key.Namespace, storedSize(key, entry.Value))
		}
	}
	c.revision = changes.Revision
	u.pausedOrResumed = wasGranting != c.granting()
	for _, w := range u.wakeups {
		if s := w.shard; !s.caughtUp || changes.Whole {
			s.catchUp(w)
		} else if u.allLocks {
			s.wasRestored = s.wasRestored || s.isRestored()
			w.restore = s.needsRestoreTask()
		}
	}
	c.wakeWaiters(u)
	c.mu.Unlock()

	for _, number := range slices.Sorted(maps.Keys(u.wakeups)) {
		u.wakeups[number].send()
	}
}

func (c *Cache) applyEntry(entry lease.Entry, u *update) {
	exists := entry.Version > 0
	if key, ok := workflowOf(entry.Key); ok {
		c.applyTicket(key, entry, u)
	} else if strings.HasPrefix(entry.Key, turnsFolder) {
		c.turns[entry.Key] = entry.Version
	} else if number, ok := lease.OwnedShard(entry.Key); ok {
		c.hasOwner[number], u.allLocks = exists, true
	} else if strings.HasPrefix(entry.Key, RestoredFolder) {
		value, _, _ := strings.Cut(entry.Value, "/")
		current := entry.Value == value+c.markSuffix()
		entry.Value = value
		c.marks[entry.Key], u.allLocks = entry, true
		if !exists || !current {
			delete(c.marks, entry.Key)
		}
	} else if entry.Key == ratelimit.Key {
		c.limiter.Observe(entry)
	}
}

func (c *Cache) applyTicket(key store.Key, entry lease.Entry, u *update) {
	var next *ticket
	if entry.Version > 0 {
		next = c.emptyTicket(key)
		next.revision, next.size = entry.Revision, storedSize(key, entry.Value)
		next.parse(entry.Value)
		c.quotas.resize(key.Namespace, next.size)
	}
	before := c.reservedByName
	old := c.replace(key, next)
	if old != nil {
		c.quotas.resize(key.Namespace, -old.size)
	}
	// A reservation by name holds up locks that its ticket does not list.
	u.allLocks = u.allLocks || c.reservedByName != before
	for _, t := range []*ticket{old, next} {
		if t == nil || u.allLocks {
			continue
		}
		for _, p := range t.Held {
			u.locks = append(u.locks, p.Lock)
		}
		for _, w := range t.Waiting {
			u.locks = append(u.locks, w.Locks...)
		}
	}
	// A write that timed out may still land, at any time. The workflow must then be reconciled, to put its ticket right.
	if s := c.started[c.shardOf(key)]; s != nil && !s.consumeOwnWrite(key, entry.Value) {
		u.wake(s.shard, key)
	}
}

// wakeWaiters wakes the waiters whose turn has come. It also wakes each waiter that has come to head
// a queue, because the head polls for a raised limit, and says in its message why the queue waits.
func (c *Cache) wakeWaiters(u *update) {
	if u.allLocks {
		u.locks = slices.Collect(maps.Keys(c.locks))
	}
	granting, seen := c.granting(), map[permit.Lock]bool{}
	for _, lock := range u.locks {
		woken := 0
		for a := range c.allocate(c.competing(seen, lock), nil) {
			if a.first && (a.queue.head != a.key || u.pausedOrResumed) {
				a.queue.head = a.key
				u.wake(a.shard, a.key)
			}
			if granting && a.grantable > 0 && woken < maxWoken && u.wake(a.shard, a.key) {
				woken++
			}
		}
	}
}

// unrestoredShard returns a shard whose holders may be missing from etcd, or -1 if there is none.
func (c *Cache) unrestoredShard() int {
	if _, complete := c.marks.proof(); complete {
		return -1
	}
	return c.marks.firstUnmarked(c.shards)
}

// granting reports whether etcd has every holder. Until it does, nothing is granted.
func (c *Cache) granting() bool { return c.unrestoredShard() < 0 }

func (c *Cache) shardOf(key store.Key) int { return shard.Of(string(key.UID), c.shards) }

func (c *Cache) emptyTicket(key store.Key) *ticket { return &ticket{key: key, shard: c.shardOf(key)} }
