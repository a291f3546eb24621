// Package engine decides what a workflow does next.
//
// [Load] turns a workflow into a [Run], and [Run.Decide] moves it on as far as the
// given [Facts] allow. Step edits the workflow in memory and returns every effect as
// data; the package does no I/O and reads no clock.
//
// The caller carries out a [Decision]'s starts and needs and steps again, with the
// same time, until neither is left. It then commits the workflow once if any Step
// changed it. If that commit fails, or anyone else writes the workflow, the Run is
// thrown away and a new one loaded. A Run holds nothing but caches: it always decides
// as one freshly loaded from the last commit would.
//
// The engine never stops or deletes a pod. It finishes the pod's node, or marks it as
// stopping (pod_stop.go), and the caller acts on that once it is committed.
//
// Each feature is one layer. A call site goes through depends (dag.go), its loop
// (loop.go), its condition (call.go) and its hooks (hooks.go); a template through
// parallelism (parallelism.go), its inputs (inputs.go), locks (lock.go), its cache
// (memoize.go), retries (retry.go) and its body.
// scope.go says what the variables are, and why a value is never taken for a tag.
package engine
