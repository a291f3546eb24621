// Package locks grants the permits of mutexes, semaphores and parallelism limits, so that no limit is
// exceeded however many replicas grant at once. docs/design/locks.md has the design and the stored formats.
//
// Kubernetes has the true record of who holds a permit: the workflow's status and its pods (see package
// [permit]). etcd has a copy, from which the replicas work out whose turn it is. Each workflow that holds or
// waits for a permit has one key there, its ticket. Only the owner of a workflow's shard writes that ticket.
//
// A [Cache] mirrors all tickets for one session of a replica. A shard's owner uses it through [ShardLocks],
// which gives out one [WorkflowLocks] for each workflow.
//
// # One grant, from request to transaction
//
// Four steps of the workflow train each need a permit of the semaphore gpu. Its limit is 100, other workflows
// hold 30, and nobody else waits. The reconciler calls [WorkflowLocks.Acquire] (acquire.go), which:
//
//  1. Groups the requests by the locks that they ask for. Here that gives one group of 4.
//  2. Reads the limit of gpu afresh, and finds 100.
//  3. Shares out the free permits among all waiters in the Cache, in their order (allocate.go). Of the 70 that
//     are free, train can have 4, and 66 are spare. Every replica allocates in the same way, and each acts only
//     on the result for its own workflows.
//  4. Adds the 4 permits to the ticket of train, in one etcd transaction (workflow.go). That fails unless the
//     owner still has its claim on the shard, the ticket has not changed, and the turn key of gpu allows it.
//
// The reconciler then commits the permits to the workflow's status, and only after that ungates the pods. After each
// reconcile it calls [WorkflowLocks.Sync], which releases the permits that Kubernetes shows to be out of use.
// The watch brings that release to every [Cache.Apply], which wakes the next waiter in whichever shard it is.
//
// # Why a limit is never exceeded
//
// A Cache is filled by a watch, so it may be behind, and "30 are held" may be out of date. A release that it has
// not seen does no harm. The danger is a grant that it has not seen.
//
// So every grant also rewrites the lock's turn key, and etcd's version of that key counts the grants. The Cache
// has the version that goes with its tickets. One transaction takes at most 32 permits of a lock (maxGrants),
// so the owner can tell how many unseen grants its spare permits are sure to cover. It has etcd refuse the
// transaction if there have been more.
//
// In the example, say that the Cache has the turn key at version 7. The 66 spare permits cover two unseen grants
// of 32, so the transaction requires a version below 10:
//
//	version in etcd   unseen grants   held afterwards, at worst   the transaction
//	7                 0               30 + 4      =  34           succeeds
//	9                 2               30 + 4 + 64 =  98           succeeds
//	10                3               30 + 4 + 96 = 130           is refused
//
// With fewer than 32 to spare, and so for every mutex, the version must be exactly the one that was seen. If two
// replicas both see the last permit free at version 7, the first makes it 8 and the second is refused. The second
// one's workflow joins the queue, and is allocated again from a Cache that has caught up.
//
// Locks share 32 turn keys by a hash. A grant of another lock can therefore cause a needless refusal, but it can never hide a grant.
//
// # The rest of the package
//
//   - pass.go lets a permit go from a step that has ended to the workflow's next, without a commit between.
//   - restore.go and reserve.go rebuild the tickets from Kubernetes when etcd has lost them. Nothing is granted meanwhile.
//   - database.go keeps the rows of database locks in step with the tickets.
//   - deadlocks.go counts the workflows that are in a deadlock, for the metrics.
//   - quota.go bounds what one namespace may store in etcd and write to it. Only it reads the clock.
//
// The package starts no goroutine. It reaches etcd only through [Etcd] and [Cache.Apply], and holds no mutex across a request.
package locks
