// Package replica decides which shards one process works, and starts and stops them.
//
// All the deciding is in Machine: events and the time go in, actions come out.
// It does no I/O and starts no goroutine, so a test can replay it. Runner
// carries its actions out, against etcd, the shards' Leases and the work itself.
//
// A term of ownership goes, in this order:
//
//	claim the key in etcd -> take the next epoch -> work -> stop -> vacate the Lease -> delete the key
//
// Suppose that replica a owns shard 3 and replica b joins. The leader publishes an assignment that gives the shard to b.
// In its next view a sees that, winds the shard down, vacates its Lease and deletes its key. In its next view b sees that the key
// is gone, claims the shard, takes the next epoch and starts work. If a dies instead, etcd deletes the key when a's lease runs out.
//
// Any unplanned end of the work, being fenced included, takes the same way out,
// and the shard is then claimed afresh. The loss of the session, or of Argo's
// leader Lease, aborts every term; a new session follows once all have stopped.
//
// The leader keeps the members level, except for those that keep losing their shards (losses.go) or run a huge workflow (loads.go).
//
// [Transport] refuses a shard's writes once the session may have run out. [ArgoLease] keeps Argo's controller from working,
// and its renewals show [Congestion] in the API server.
package replica
