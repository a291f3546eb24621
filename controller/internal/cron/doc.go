// Package cron starts the workflows of CronWorkflows: exactly one for each scheduled time that is not skipped.
// docs/design/cron.md has the design and the stored formats.
//
// A workflow is named after its scheduled time, but that alone does not make it unique. Once it has run and been
// deleted, a late request could create it again. So each one passes through a compare-and-swap on its CronWorkflow:
//
//  1. Create the workflow with the label api.LabelHeld. No replica runs a held workflow that no commit has listed.
//  2. Commit: write to the CronWorkflow that the time is decided, and add the workflow's UID to status.active.
//     The write is conditional on the version that the decision was made from.
//  3. Apply the child actions: remove the label from a held workflow that status.active lists, delete one that it
//     does not list although its time is decided, and trim the history.
//
// The owner of the workflow's own shard sees the commit too ([Cache.Released]), and its first commit of the workflow
// removes the label. So step 3 leaves the label alone for a few seconds, and usually has no write to make (release.go).
//
// For example, replica A sends the request that creates the 02:00 workflow, and loses its shard. Replica B creates
// and commits that workflow, which runs and is deleted. A's request then arrives, and makes a second one, with a new
// UID. A's commit fails, because B has written the CronWorkflow since. So the second workflow stays held until B deletes it.
//
// Step 3 depends only on what is stored. So any owner can finish what another began, and two owners at once do no harm.
// A [Cache] may be behind, which costs at worst a refused write.
//
// reconcile.go does the three steps, from what snapshot.go reads. decide.go and actions.go make the decisions, with no I/O.
// burst.go lets the count of a result wait while many workflows are being started.
// blocked.go says which CronWorkflows cannot start any, and gauges.go reports them.
// The package starts no goroutine, and reaches the world only through [store.Objects] and [Environment].
package cron
