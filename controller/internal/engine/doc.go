// Package engine decides what a workflow does next.
//
// [Load] turns a workflow into a [Run], and [Run.Decide] moves it on as far as the given [Facts] allow. Decide edits the
// workflow in memory and returns every effect as data. Neither this package nor any below it does I/O or reads a clock.
//
// The caller carries out a [Decision]'s starts and needs and calls Decide again, with the same time, until neither is
// left. It then commits the workflow, if any decision changed it. That is usually the only commit, but one also comes
// before a deletion and before a workflow's first permit. If a commit fails, or anyone else writes the workflow, the Run
// is thrown away and a new one loaded. A Run holds nothing but caches: it always decides as one freshly loaded from the
// last commit would.
//
// The engine never stops or deletes a pod. It finishes the pod's node, or marks it as stopping, and the caller acts on
// that once it is committed.
//
// # One decision
//
//  1. start.go does all that must precede the first node: the plan, parameters, a client's retry, permits, PVCs.
//  2. Package podresult records what the open pods say.
//  3. Package walk visits the unfinished calls. advance.go repeats that until nothing changes, and ends the workflow.
//  4. decision.go brings the status up to date with the nodes, and returns the Decision.
//
// # The packages
//
// Callers import only this one. Each of the others is given the parts that it needs, and none knows of a Run.
//
//	graph       the nodes, and the count of changes to them
//	status      the rest of the workflow, its Events, and the count of changes to it
//	flow        the result that every layer returns: done, waiting or failed
//	need        facts, and requests for those that are missing
//	calls       the tree of unfinished calls
//	walk        the layers that a call goes through; its doc says how to add a type of template
//	vars        variables, inputs, outputs and items
//	interrupt   shutdown and fail-fast
//	limit       parallelism, and bounds on size and work
//	retry       whether another attempt follows, and when
//	resume      the graph after a client's retry
//	finish      ending a node
//	podbuild    building a node's pod
//	podresult   reading a node's pod
//	permits     locks that are held or asked for
//	resources   PVCs and the PDB
//	repository  where artifacts go
//	samples     the workflow's own metrics
//	estimate    estimated durations
//	values      small functions on parameters and outputs
//
// Package statustext, beside this one, owns node names and the messages that carry state.
package engine
