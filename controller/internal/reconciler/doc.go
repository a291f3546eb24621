// Package reconciler runs one shard's workflows for one term of ownership.
//
// # From a pod's event to the next step
//
// The shard's watch gives a pod that has ended to [Reconciler.PodSeen] (watch.go). That records it in the cache, and
// returns its workflow's key for the caller to queue. A worker then calls [Reconciler.Reconcile], which goes through
// reconcile.run (reconcile.go):
//
//  1. Read the workflow and its pods from the cache, or live where that is stale (reconcile_read.go).
//  2. Decide. The engine finishes the pod's node and asks for the next step's pod, which is created behind a
//     scheduling gate (reconcile_decide.go).
//  3. Commit: write the workflow, on the condition that it is still the version that was read (commit.go).
//  4. Act on the pods as the committed workflow requires: ungate the new one, and remove the old one's finalizer
//     (reconcile_act.go). Then make etcd agree about its permits.
//
// Step 4 depends on nothing but what is stored, so any owner can finish another's reconcile. Package fence holds the
// decisions of steps 2 to 4 that make this safe, and says why they do.
//
// # Parts
//
// A reconcile only sets the order. The work is done by parts, each of which is given just what it needs:
//
//	view        what this reconcile knows of the workflow and its pods, kept in step with the cache
//	reader      live reads, and the check for a later owner
//	codec       decodes and encodes a workflow, with its offloaded nodes
//	loaded      the decoded workflow, and whether it differs from what is stored
//	adopter     takes on pods that are Argo's, orphaned or damaged
//	throttle    resourceRateLimit
//	starter     creates gated pods
//	provider    answers the engine's needs
//	permits     asks for permits, and keeps etcd in step
//	recorder    notes where each step's time goes, and reads the last lines of one that fails
//	committer   the one place that commits the workflow; it also patches a label, which is no commit
//	podWriter   makes the requests of pod actions
//	unwritable  stops pods when the workflow cannot be written
//
// The package starts no goroutine, and a [Reconciler] reaches the world only through its [Options]. Its methods may be
// called concurrently, but [Reconciler.Reconcile] only once at a time for each workflow.
package reconciler
