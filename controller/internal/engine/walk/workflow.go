package walk

import (
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/limit"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Tree holds the unfinished calls, which spares each walk from expanding them again. It is kept between decisions.
// The zero value is empty, and is filled from the nodes.
type Tree struct {
	entry *call
	exit  *hook
}

// Outcome is what one walk has found.
type Outcome struct {
	// Result is done once the entrypoint and the exit handler are. Phase and Message are then the workflow's.
	Result  flow.Result
	Phase   api.Phase
	Message string
	// Starting says that some node's turn has come to get a pod.
	Starting bool
	// Reached has a wait for each limit of parallelism that has kept a node from starting.
	Reached []flow.Wait
}

// Walk runs the entrypoint with its hooks, and then the exit handler. overrun lets one node past parallelism.
func (w *Walker) Walk(t *Tree, overrun bool) Outcome {
	w.parallelism, w.starting = limit.Parallelism{Graph: w.Graph, Limit: w.Plan.Spec.Parallelism, Overrun: overrun}, false
	r := w.runRoots(t)
	out := Outcome{Starting: w.starting, Reached: w.parallelism.Reached}
	if r.IsWaiting() {
		out.Result = r
		return out
	}
	var handler *api.Node
	if t.exit != nil {
		handler = w.Graph.Get(t.exit.ID)
	}
	out.Phase, out.Message = w.workflowVerdict(w.Graph.Get(t.entry.ID), handler)
	return out
}

func (w *Walker) runRoots(t *Tree) flow.Result {
	workflow := w.Plan.Spec
	if t.entry == nil {
		arguments := vars.WorkflowArguments(workflow)
		step := &spec.Step{Template: workflow.Entrypoint, Arguments: arguments, OnExit: workflow.OnExit, Hooks: workflow.Hooks}
		t.entry = &call{Call: calls.Call{Position: calls.Position{Name: w.Workflow.Name}, Step: step}, hasLifecycleHooks: true}
	}
	if r := w.runCall(t.entry); r.IsWaiting() {
		return r
	}
	if t.exit == nil {
		t.exit = t.entry.exitHook(workflow)
		if t.exit == nil {
			return flow.Done
		}
		// The exit handler is a second root.
		t.exit.Parents = nil
	}
	if find(w.Graph, &t.exit.Position) == nil && w.Interrupts.ExitHandlers != nil {
		return flow.Done
	}
	return w.runCall(t.exit.call)
}

// workflowVerdict gives the workflow's result. A hook or exit handler can spoil a success, but never mends a failure.
func (w *Walker) workflowVerdict(root, handler *api.Node) (api.Phase, string) {
	if phase, message, decided := w.Interrupts.WorkflowResult(root.Phase); decided {
		return phase, message
	}
	switch {
	case graph.IsBroken(root), gotNoPod(root):
		return api.Error, "error in entry template execution: " + root.Message
	case root.Phase.Unsuccessful():
		return root.Phase, root.Message
	}
	if broken := brokenHooks(w.Graph, root); len(broken) > 0 {
		return api.Error, broken[0].Message
	}
	switch {
	case handler == nil || !handler.Phase.Unsuccessful():
		return api.Succeeded, ""
	case graph.IsBroken(handler), gotNoPod(handler):
		return api.Error, "error in exit template execution : " + handler.Message
	}
	return handler.Phase, handler.Message
}

// gotNoPod reports whether a Pod node ended because its pod could not be built, or was refused.
func gotNoPod(n *api.Node) bool {
	return n.Type == api.TypePod && n.Phase == api.Error && n.HostNodeName == "" && !statustext.PodDeleted.Is(n.Message)
}
