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

// maxCalled is how many of a replica's waiters are called to the same locks at once. They
// would only fail each other's transactions, and each grant calls the next.
const maxCalled = 4

// Etcd carries out transactions. A *lease.Session is one.
type Etcd interface {
	Commit(context.Context, lease.Txn) (lease.Outcome, error)
}

// A Table is one session's copy of all tickets. Its methods may be called concurrently.
type Cache struct {
	etcd   Etcd
	shards int

	// mu also guards the desks.
	mu       sync.Mutex
	revision int64
	queues
	restored restoration
	quotas   quotas
	// turns holds the version of each turn key.
	turns   map[string]int64
	limiter *ratelimit.Limiter
	desks   map[int]*ShardLocks
}

// NewCache returns a table that knows nothing until it is given a whole set of changes.
func NewCache(etcd Etcd, shards int) *Cache {
	t := &Cache{etcd: etcd, shards: shards, desks: map[int]*ShardLocks{}, limiter: ratelimit.New()}
	t.quotas = quotas{now: time.Now, paidOff: map[string]time.Time{}}
	t.reset()
	return t
}

func (t *Cache) reset() {
	t.queues, t.restored, t.turns = newQueues(), restoration{}, map[string]int64{}
	t.limiter.Forget()
	t.quotas.stored = map[string]int{}
}

// news is what some changes call for.
type news struct {
	// locks have had holders or waiters come or go. If all is set, any waiter's turn may have changed.
	locks []permit.Lock
	all   bool
	// reopened says that granting has begun or ceased.
	reopened bool
	wake     map[*ShardLocks][]store.Key
}

func (n *news) call(d *ShardLocks, keys ...store.Key) {
	if d != nil {
		n.wake[d] = append(n.wake[d], keys...)
	}
}

// Apply takes in what etcd says, and wakes the workflows that have something to do about it.
func (t *Cache) Apply(changes lease.Changes) {
	n := &news{all: changes.Whole, wake: map[*ShardLocks][]store.Key{}}
	t.mu.Lock()
	wasOpen := t.unrestored() < 0
	if changes.Whole {
		t.reset()
	}
	for _, entry := range changes.Entries {
		t.note(entry, n)
		if key, ok := workflowOf(entry.Key); ok && !changes.Whole {
			t.quotas.countWrite(key.Namespace, storedSize(key, entry.Value))
		}
	}
	t.revision, n.reopened = changes.Revision, wasOpen != (t.unrestored() < 0)
	for _, d := range t.desks {
		if !d.current || changes.Whole {
			n.call(d, d.catchUp()...)
		} else if n.all {
			d.restored = d.restored || t.isRestored(d.shard)
			n.call(d, d.chore()...)
		}
	}
	t.callWaiters(n)
	t.mu.Unlock()

	for _, d := range slices.SortedFunc(maps.Keys(n.wake), func(a, b *ShardLocks) int { return a.shard - b.shard }) {
		d.rouse(n.wake[d])
	}
}

func (t *Cache) note(entry lease.Entry, n *news) {
	exists := entry.Version > 0
	if key, ok := workflowOf(entry.Key); ok {
		t.noteTicket(key, entry, n)
	} else if strings.HasPrefix(entry.Key, turnsFolder) {
		t.turns[entry.Key] = entry.Version
	} else if owned, ok := lease.OwnedShard(entry.Key); ok {
		t.owned[owned], n.all = exists, true
	} else if strings.HasPrefix(entry.Key, RestoredFolder) {
		t.restored[entry.Key], n.all = entry, true
		if !exists {
			delete(t.restored, entry.Key)
		}
	} else if entry.Key == ratelimit.Key {
		t.limiter.Observe(entry)
	}
}

func (t *Cache) noteTicket(key store.Key, entry lease.Entry, n *news) {
	var next *ticket
	if entry.Version > 0 {
		next = t.blank(key)
		next.revision, next.size = entry.Revision, storedSize(key, entry.Value)
		next.parse(entry.Value)
		t.quotas.resize(key.Namespace, next.size)
	}
	reservedByName := t.reservedByName
	old := t.swap(key, next)
	if old != nil {
		t.quotas.resize(key.Namespace, -old.size)
	}
	// Such a reservation does not name the locks that it has held up.
	n.all = n.all || t.reservedByName != reservedByName
	for _, changed := range []*ticket{old, next} {
		if changed == nil || n.all {
			continue
		}
		for _, p := range changed.Held {
			n.locks = append(n.locks, p.Lock)
		}
		for _, w := range changed.Waiting {
			n.locks = append(n.locks, w.Locks...)
		}
	}
	// A write that its owner has given up on may land at any time, and must then be put right.
	if d := t.desks[t.shardOf(key)]; d != nil {
		awaited := d.written[key]
		i := slices.Index(awaited, entry.Value)
		if i < 0 {
			n.call(d, key)
		}
		if delete(d.written, key); i >= 0 && i+1 < len(awaited) {
			d.written[key] = awaited[i+1:]
		}
	}
}

// callWaiters wakes the waiters whose turn has come, and those that have come to head a line:
// it is they who watch for a limit to rise.
func (t *Cache) callWaiters(n *news) {
	if n.all {
		n.locks = slices.Collect(maps.Keys(t.locks))
	}
	open, seen := t.unrestored() < 0, map[permit.Lock]bool{}
	for _, name := range n.locks {
		called := 0
		for turn := range t.deal(t.rivals(seen, name), nil) {
			d := t.desks[turn.shard]
			if turn.first && (turn.line.head != turn.key || n.reopened) {
				turn.line.head = turn.key
				n.call(d, turn.key)
			}
			if open && turn.share > 0 && d != nil && called < maxCalled {
				n.call(d, turn.key)
				called++
			}
		}
	}
}

// unrestored returns a shard whose holders may be missing from etcd, or -1. Until there is none, nothing is granted.
func (t *Cache) unrestored() int {
	if _, complete := t.restored.proof(); complete {
		return -1
	}
	return t.restored.firstUnmarked(t.shards)
}

func (t *Cache) isRestored(shard int) bool {
	return t.restored.marks(shard, t.shards) || t.unrestored() < 0
}

func (t *Cache) shardOf(key store.Key) int { return shard.Of(string(key.UID), t.shards) }

func (t *Cache) blank(key store.Key) *ticket { return &ticket{key: key, shard: t.shardOf(key)} }
