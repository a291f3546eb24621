// Package locks hands out permits across shards, from queues that are kept in etcd.
// docs/reference/locks.md gives the protocol and says why it is safe.
//
// Each workflow that holds or awaits a permit has one key, its ticket. A session keeps a
// [Cache], which is a copy of them all. Each term of a shard has a [ShardLocks] at that table, and
// each of the shard's workflows an [WorkflowLocks] at that desk, through which alone its ticket is
// written. Nobody grants for another: an owner works out from the table whose turn it is,
// and takes the permit in a transaction that fails if the table was too far behind.
//
// A database lock also has rows in a [Database], which follow the tickets.
//
// Each namespace has a quota of etcd's space and of writes, and only that reads the clock.
// The package starts no goroutine. It reaches etcd through [Etcd] and
// [Cache.Apply], and holds no mutex across a request.
package locks
