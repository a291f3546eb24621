// Package reconciler runs one shard's workflows for one term of ownership.
//
// A pass over a workflow goes in this order, and docs/design/fence.md says why:
//
//  1. Take a snapshot: the cache, with a live read of whatever it doubts.
//  2. Step the engine, creating the pods that it asks for behind a scheduling gate.
//  3. Commit: write the workflow, on the condition of that same snapshot.
//  4. Settle its pods: ungate, stop, release and delete, as the committed state says.
//
// Step 4 depends on nothing but what is stored, so any owner can finish another's pass.
//
// [Explain] and [Parting] serve commands, outside any term: the first steps the engine and
// writes nothing, and the second hands workflows back to Argo's controller.
//
// The package starts no goroutine, and an [Reconciler] reaches the world only through its
// [Options]. Its methods may be called concurrently, but [Reconciler.Reconcile] only once at a
// time for each workflow.
package reconciler
