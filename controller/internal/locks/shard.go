package locks

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/split"
	"oarlock.dev/oarlock/lease"
)

// ErrBehind says that etcd refused a write, because it has changed since the write was decided. Try again soon.
var ErrBehind = errors.New("etcd has changed since the permits were read")

// Options are what a shard's owner provides to its ShardLocks. The functions must not block.
type Options struct {
	// Sides is nil unless namespaces are split with Argo. A lock is then granted by the controller that has its namespace.
	Sides split.Sides
	// Database keeps the rows of database locks.
	Database Database
	// Wake queues a reconcile of each of the workflows.
	Wake func([]store.Key)
	// WakeRestore queues the shard's restore task, which calls [ShardLocks.Reserve] for each of
	// [ShardLocks.Awaited] that takes too long, and then [ShardLocks.MarkRestored].
	WakeRestore func()
}

// ShardLocks is a shard's access to the locks for one term. Each of its writes is conditional on the
// term's claim, so a deposed owner changes nothing. Its methods may be called concurrently.
type ShardLocks struct {
	cache   *Cache
	shard   int
	claim   lease.Claim
	options Options

	// The cache's mutex guards the fields below.

	// caughtUp says that the cache has seen the claim, and so has all that earlier owners wrote.
	caughtUp bool
	// ownWrites has the values written to each ticket that the watch has yet to bring back, oldest first.
	ownWrites map[store.Key][]string

	// wasRestored says that the shard has been seen restored during the term.
	wasRestored bool
	// listed has a bit for each List that has been passed to ExpectFrom.
	listed List
	// awaited holds the workflows that must be synced or reserved for before the shard counts as restored.
	awaited map[store.Key]bool
	// reserved holds those that have been reserved for instead, and have yet to be synced.
	reserved map[store.Key]bool
}

// ForShard returns the ShardLocks of the term that has the given claim. It grants nothing until it is started.
func (c *Cache) ForShard(shard int, claim lease.Claim) *ShardLocks {
	return &ShardLocks{
		cache: c, shard: shard, claim: claim,
		ownWrites: map[store.Key][]string{}, awaited: map[store.Key]bool{}, reserved: map[store.Key]bool{},
	}
}

// Start connects the shard to the cache, which wakes its workflows until stop is called.
func (s *ShardLocks) Start(options Options) (stop func()) {
	c, w := s.cache, &wakeup{shard: s}
	c.mu.Lock()
	s.options = options
	c.started[s.shard] = s
	s.catchUp(w)
	c.mu.Unlock()
	w.send()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.started[s.shard] == s {
			delete(c.started, s.shard)
		}
	}
}

// A wakeup is the work that has come up for one shard. It is collected under the cache's mutex, and sent outside it.
type wakeup struct {
	shard     *ShardLocks
	restore   bool
	workflows []store.Key
}

func (w *wakeup) send() {
	if w.restore {
		w.shard.options.WakeRestore()
	}
	if len(w.workflows) > 0 {
		slices.SortFunc(w.workflows, store.Key.Compare)
		w.shard.options.Wake(slices.Compact(w.workflows))
	}
}

// catchUp checks whether the cache has seen the claim. If so, it adds to w every workflow that has a ticket or is awaited.
func (s *ShardLocks) catchUp(w *wakeup) {
	s.caughtUp = s.cache.revision >= s.claim.Revision
	if !s.caughtUp {
		return
	}
	w.restore = s.needsRestoreTask()
	w.workflows = slices.AppendSeq(w.workflows, maps.Keys(s.awaited))
	for key, t := range s.cache.tickets {
		if t.shard == s.shard {
			w.workflows = append(w.workflows, key)
		}
	}
	clear(s.ownWrites)
	if s.isRestored() {
		clear(s.awaited)
		s.wasRestored = true
	}
}

// consumeOwnWrite reports whether a ticket's value from the watch is the echo of a write that the workflow knows of.
// It forgets that write and all before it. If the value is a surprise, it forgets them all.
func (s *ShardLocks) consumeOwnWrite(key store.Key, value string) bool {
	writes := s.ownWrites[key]
	delete(s.ownWrites, key)
	i := slices.Index(writes, value)
	if i >= 0 && i+1 < len(writes) {
		s.ownWrites[key] = writes[i+1:]
	}
	return i >= 0
}

// NeedsSync reports whether a workflow of this shard has a ticket, or may need one restored.
func (s *ShardLocks) NeedsSync(key store.Key) bool {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	return (s.cache.tickets[key] != nil || s.unconfirmed(key)) && s.cache.shardOf(key) == s.shard
}

// Book returns when each of some pods may be created under resourceRateLimit. See [ratelimit.Limiter.Book].
func (s *ShardLocks) Book(ctx context.Context, now time.Time, limit config.RateLimit, pods int) ([]time.Time, error) {
	return s.cache.limiter.Book(ctx, s.commit, now, limit, pods)
}

// commit runs a transaction under the term's claim. It returns ErrBehind if the claim is gone or a condition fails.
func (s *ShardLocks) commit(ctx context.Context, txn lease.Txn) (lease.Outcome, error) {
	txn.Shard, txn.Claim = s.shard, s.claim
	outcome, err := s.cache.etcd.Commit(ctx, txn)
	if err == nil && !outcome.Written {
		err = ErrBehind
	}
	return outcome, err
}
