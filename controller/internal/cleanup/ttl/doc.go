// Package ttl archives finished workflows, and deletes them once their ttlStrategy or the retentionPolicy says so.
// Finished here means that a workflow has the completed label.
//
// A [Controller] is told of finished workflows, usually by their metadata alone, and works out one task for each.
// For example, a workflow with a TTL of an hour succeeds at 12:00, and the archive is on:
//
//  1. Its archiving label is Pending, so its task is to be archived. Reconcile copies it and sets the label to Archived.
//  2. The watch brings that change. Its task is now to be deleted at 13:00:01, and Reconcile asks to be called then.
//  3. Reconcile deletes it, on the condition that it is still the version of step 2.
//
// TTLs and the archive concern one workflow at a time, so each shard has a Controller for them. The retentionPolicy counts
// across shards, so it takes another, which is told of every finished workflow and does nothing else.
//
// Every write has such a condition. So a workflow that was retried or edited meanwhile is safe, and two
// controllers at once do no harm.
//
// Memory is bounded: a Controller keeps only the tasks that are due first. When those that it dropped
// come due, [Controller.NeedsRelist] tells its caller to start over with a new one.
//
// The package starts no goroutine and reads no clock.
package ttl
