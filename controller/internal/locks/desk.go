package locks

import (
	"context"
	"errors"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/lease"
)

// RestoreKey is the key with which a desk asks for [ShardLocks.Restore] to be called, or for a look at [ShardLocks.Awaited]. It is no workflow's.
var RestoreKey = store.Key{}

var (
	// ErrBehind says that etcd has moved on from what a write was decided from. Try again soon.
	ErrBehind = errors.New("etcd has changed since the permits were read")
	// ErrErased says that the shard's permits were deleted during the term. Only a new one can restore them.
	ErrErased = errors.New("the shard's permits were deleted from etcd")
)

// A Desk is one term of one shard at a table. Its methods may be called concurrently.
type ShardLocks struct {
	// Database must be set before any account is used.
	Database Database

	table *Cache
	shard int
	claim lease.Claim
	wake  func([]store.Key)

	// current says that the table has seen the claim, and so all that earlier owners wrote.
	current bool
	// restored says that the shard has been seen restored during the term.
	restored bool
	// expected holds the workflows that must settle their accounts before the shard counts as
	// restored. listed says that Expect has named them all.
	expected map[store.Key]bool
	listed   bool
	lists    List
	// reserved holds those that are expected no longer, and have yet to settle.
	reserved map[store.Key]bool
	// written holds the values of each ticket that are on their way to the table, oldest first.
	written map[store.Key][]string
}

// ShardLocks returns the desk of a term that rests on the given claim.
func (t *Cache) ForShard(shard int, claim lease.Claim) *ShardLocks {
	return &ShardLocks{table: t, shard: shard, claim: claim, expected: map[store.Key]bool{}, reserved: map[store.Key]bool{}, written: map[store.Key][]string{}}
}

// Open has wake called, until the desk is closed, with the workflows that need a pass.
func (d *ShardLocks) Open(wake func([]store.Key)) (closeDesk func()) {
	t := d.table
	t.mu.Lock()
	d.wake, t.desks[d.shard] = wake, d
	keys := d.catchUp()
	t.mu.Unlock()
	d.rouse(keys)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.desks[d.shard] == d {
			delete(t.desks, d.shard)
		}
	}
}

func (d *ShardLocks) rouse(keys []store.Key) {
	if len(keys) > 0 {
		slices.SortFunc(keys, store.Key.Compare)
		d.wake(slices.Compact(keys))
	}
}

// catchUp returns, once the table has seen the claim, every workflow that it may concern.
func (d *ShardLocks) catchUp() []store.Key {
	t := d.table
	if d.current = t.revision >= d.claim.Revision; !d.current {
		return nil
	}
	keys := slices.AppendSeq(d.chore(), maps.Keys(d.expected))
	for key, ticket := range t.tickets {
		if ticket.shard == d.shard {
			keys = append(keys, key)
		}
	}
	clear(d.written)
	if t.isRestored(d.shard) {
		clear(d.expected)
		d.restored = true
	}
	return keys
}

// Expect names the workflows in the term's first lists that may hold a permit. The last call says so.
// It returns those that the shard now waits for, each of which needs a pass.
//
// After a reshard some are another shard's, which does not list them until they are relabelled. Those can only be reserved.
func (d *ShardLocks) Expect(keys []store.Key, last bool) (awaited []store.Key) {
	t := d.table
	t.mu.Lock()
	var chore []store.Key
	if !d.listed && !d.restored {
		for _, key := range keys {
			d.expected[key], awaited = true, append(awaited, key)
		}
		d.listed = last
		chore = d.chore()
	}
	t.mu.Unlock()
	d.rouse(chore)
	return awaited
}

// settled notes that a workflow's ticket agrees with Kubernetes.
func (d *ShardLocks) settled(key store.Key) {
	d.table.mu.Lock()
	var chore []store.Key
	if d.expected[key] && len(d.expected) == 1 {
		chore = []store.Key{RestoreKey}
	}
	delete(d.expected, key)
	delete(d.reserved, key)
	d.table.mu.Unlock()
	d.rouse(chore)
}

// isRestoring reports whether the shard is not restored, and knows all the workflows that it waits for.
func (d *ShardLocks) isRestoring() bool {
	return d.current && d.listed && !d.restored && !d.table.isRestored(d.shard)
}

// owesMark reports whether the shard is restored, or was, and etcd does not say so.
func (d *ShardLocks) owesMark() bool {
	t := d.table
	return d.current && !t.restored.marks(d.shard, t.shards) && (d.restored || t.isRestored(d.shard) || d.listed && len(d.expected) == 0)
}

func (d *ShardLocks) chore() []store.Key {
	if d.isRestoring() || d.owesMark() {
		return []store.Key{RestoreKey}
	}
	return nil
}

// Restore tells the other shards that etcd has all of this one's holders, if that is so and is news.
func (d *ShardLocks) Restore(ctx context.Context) error {
	t := d.table
	t.mu.Lock()
	due, erased, mark := d.owesMark(), d.restored && !t.isRestored(d.shard), t.restored.markOf(d.shard, t.shards)
	t.mu.Unlock()
	switch {
	case !due:
		return nil
	case erased:
		return ErrErased
	}
	_, err := d.commit(ctx, mark)
	return err
}

// unconfirmed reports whether etcd may lack some of a workflow's permits.
func (d *ShardLocks) unconfirmed(key store.Key) bool { return d.expected[key] || d.reserved[key] }

// Concerns reports whether a workflow has a ticket, or may need one restored.
func (d *ShardLocks) Concerns(key store.Key) bool {
	d.table.mu.Lock()
	defer d.table.mu.Unlock()
	return (d.table.tickets[key] != nil || d.unconfirmed(key)) && d.table.shardOf(key) == d.shard
}

func (d *ShardLocks) commit(ctx context.Context, txn lease.Txn) (lease.Outcome, error) {
	txn.Shard, txn.Claim = d.shard, d.claim
	outcome, err := d.table.etcd.Commit(ctx, txn)
	if err == nil && !outcome.Written {
		err = ErrBehind
	}
	return outcome, err
}
