// Package finish ends nodes. To end one is also to end whatever is still open inside it, and to export its global outputs.
//
// A pod that is stopped stores its log and artifacts during its grace period, and a finished node may not change. So a
// node that is ended from outside while such a pod runs takes two commits:
//
//  1. [Finisher.Close] decides the result, and gives the node a message such as "Stopping: timeout". Once that is
//     committed, the reconciler stops the pod.
//  2. [Finisher.AwaitStopped] finishes the node, with the outputs that the pod has reported.
package finish

import (
	"cmp"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/engine/status"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Finisher ends nodes during one decision.
type Finisher struct {
	Graph  *graph.Graph
	Status *status.Writer
	Clock  *flow.Clock
	// Asker has no Facts in an Abort or KeepResults, which wait for no pod.
	Asker *need.Asker
}

// abandoned is the message of a node that was still open when its boundary ended.
const abandoned = "ended with the template that encloses it"

// Finish ends an open node, and whatever is still open inside it. The edits give the node its results.
func (f *Finisher) Finish(id string, phase api.Phase, message string, edits ...func(*api.Node)) {
	if f.Graph.Get(id).Phase.Finished() {
		return
	}
	n := f.Graph.Update(id, func(n *api.Node) {
		n.Phase, n.Message, n.FinishedAt, n.Daemoned = phase, message, f.Clock.WholeSeconds(), false
		n.Synchronization = api.NodeSynchronization{}
		for _, edit := range edits {
			edit(n)
		}
		if f.Status.Oversize() != "" && !f.Graph.InExitHandler(n) {
			DropLargeOutputs(n)
			f.dropDerivedOutputs(n)
		}
	})
	if n.Type.RunsPod() {
		f.CloseMembers(id, phase, message)
	} else {
		f.CloseMembers(id, api.Failed, cmp.Or(message, abandoned))
	}
	// A Retry node only repeats its last attempt, which may not be the last to have set a global output.
	if n.Type != api.TypeRetry {
		f.Status.ExportOutputs(withoutSupersededGlobals(f.Graph, n))
	}
}

// CloseMembers closes the open nodes inside a Steps or DAG node, or the containers of a Pod node.
func (f *Finisher) CloseMembers(boundaryID string, phase api.Phase, message string) {
	for _, id := range f.Graph.OpenMembers(boundaryID) {
		f.Close(f.Graph.Get(id), phase, message)
	}
}

// CloseAll closes every open node, even one that a client's retry has cut off from the root.
func (f *Finisher) CloseAll() {
	for _, n := range f.Graph.Open() {
		f.Close(n, api.Failed, abandoned)
	}
}

// Close ends a node from outside, or begins to if its pod has outputs to store.
func (f *Finisher) Close(n *api.Node, phase api.Phase, message string) {
	if f.Asker.Facts == nil || !n.Type.RunsPod() || n.AwaitsPod() {
		f.CloseNow(n, phase, message)
		return
	}
	n = f.Graph.Get(n.ID)
	if n.Stopping() || n.Phase.Finished() {
		return
	}
	fact := f.Asker.Pod(n.ID)
	if fact.Pod == nil || !pod.StoresOutputs(fact.Pod) {
		f.CloseNow(n, phase, message)
		return
	}
	if n.Daemoned {
		message = statustext.DaemonDismissed.Message()
	}
	n = f.Graph.Update(n.ID, func(n *api.Node) {
		n.Message, n.FinishedAt, n.Daemoned = statustext.Stopping.With(message), f.Clock.WholeSeconds(), false
	})
	phase, message = stoppedResult(n)
	f.CloseMembers(n.ID, phase, message)
	f.AwaitStopped(n, fact)
}

// CloseNow is Close without the wait. A daemon that was serving has done its job.
func (f *Finisher) CloseNow(n *api.Node, phase api.Phase, message string) {
	switch {
	case n.Stopping():
		phase, message = stoppedResult(n)
	case n.Daemoned:
		phase, message = api.Succeeded, ""
	}
	f.Finish(n.ID, phase, message)
}

// stoppedResult returns the result that was decided for a stopping node.
func stoppedResult(n *api.Node) (api.Phase, string) {
	if message := statustext.Stopping.Detail(n.Message); !statustext.DaemonDismissed.Is(message) {
		return api.Failed, message
	}
	return api.Succeeded, ""
}

// AwaitStopped finishes a stopping node once its pod has reported, or never will.
func (f *Finisher) AwaitStopped(n *api.Node, fact need.PodFact) {
	var outcome pod.Outcome
	switch {
	case fact.Pod != nil:
		outcome = pod.AssessStopped(fact.Pod, fact.Report, n.FinishedAt.Time, f.Clock.Now)
		if outcome.NeedsReport && f.Asker.ReportIsLost(n.ID) {
			outcome = pod.AssessStopped(fact.Pod, pod.LostReport(fact.Pod), n.FinishedAt.Time, f.Clock.Now)
		}
	case !fact.Gone && !fact.NeverStarted:
		return
	}
	if outcome.NeedsReport || !outcome.RecheckAt.IsZero() && !f.Clock.Due(outcome.RecheckAt) {
		return
	}
	phase, message := stoppedResult(n)
	f.Finish(n.ID, phase, message, func(n *api.Node) {
		n.Outputs, n.ResourcesDuration = outcome.Outputs, outcome.ResourcesDuration
		n.HostNodeName, n.Progress = cmp.Or(outcome.HostNodeName, n.HostNodeName), cmp.Or(outcome.Progress, n.Progress)
	})
}
