// Package replica decides which shards one process works, and starts and stops them.
//
// All the deciding is in Machine: events and the time go in, actions come out.
// It does no I/O and starts no goroutine, so a test can replay it. Runner
// carries its actions out, against etcd, the shards' Leases and the work itself.
//
// A term of ownership goes, in this order:
//
//	claim the key in etcd -> take the next epoch -> work -> stop -> vacate the Lease -> release the key
//
// Any unplanned end of the work, being fenced included, takes the same way out,
// and the shard is then claimed afresh. The loss of the session, or of Argo's
// leader Lease, aborts every term; a new session follows once all have stopped.
package replica
