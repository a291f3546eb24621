// Package lease keeps, in etcd, who the replicas are and which owns each shard.
//
// A replica opens a Session. Its member key and its claims live on that
// session's etcd lease, and vanish together. The member with the oldest key is
// the leader, so a leader's successor is known in the revision that ends it.
// The leader publishes which member should own each shard. A claim says which does.
//
// A session keeps its own deadline, which passes before etcd could give its
// shards to another. For example, the TTL is 4 s and the last renewal that gets an
// answer is sent at 10.0 s. The session then ends at 13.7 s, and etcd deletes its keys
// no sooner than 14.0 s. That makes two owners rare, not impossible: a process can
// pause between checking the deadline and acting. Callers need a fence as well.
//
// Every call has a deadline and is safe to repeat, since one that failed may
// still have been carried out. All that is stored here can be rebuilt, so etcd may be wiped.
//
// Session.Commit and Session.Mirror are for keeping permits beside the claims. Their caller must
// be able to rebuild whatever it writes.
package lease
