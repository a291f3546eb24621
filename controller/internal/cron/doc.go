// Package cron starts the workflows of CronWorkflows, exactly one for each slot that is not skipped.
//
// A name alone cannot promise that: once a workflow has been deleted, a late request could
// make it again. So a slot passes through one compare-and-swap on its CronWorkflow:
//
//  1. Create the workflow, held by a label that keeps it from running.
//  2. Commit: record the slot and the workflow's UID, on the condition of the version decided from.
//  3. Settle: release a held workflow that is recorded, delete one whose slot has gone by
//     without it, and trim the history.
//
// Step 3 depends on nothing but what is stored, so any owner can finish another's pass, and
// two owners at once do no harm. A [Cache] may be behind: it then costs a refused write.
//
// The package starts no goroutine, and reaches the world only through [store.Objects] and [Environment].
package cron
