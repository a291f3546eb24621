package interrupt

import (
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Rules says whether a shutdown or fail-fast cuts a given piece of work short.
type Rules struct {
	Shutdown
	Graph *graph.Graph
}

// ShutdownOf returns the shutdown that covers a call, or nil.
func (r Rules) ShutdownOf(c *calls.Call) *Cause {
	if c.ExitHandler {
		return r.ExitHandlers
	}
	return r.Steps
}

// ShutdownOfNode is ShutdownOf for a node whose call is not at hand.
func (r Rules) ShutdownOfNode(n *api.Node) *Cause {
	if r.Steps != nil && r.Graph.InExitHandler(n) {
		return r.ExitHandlers
	}
	return r.Steps
}

// ShutdownOfRetries returns the shutdown that denies a call another attempt, or nil. An exit handler keeps its retries
// only if they have a limit, since otherwise nothing would ever end them.
func (r Rules) ShutdownOfRetries(c *calls.Call, strategy *spec.RetryStrategy) *Cause {
	if strategy.Limit == nil {
		return r.Steps
	}
	return r.ShutdownOf(c)
}

// TooLargeFor reports whether the size limit keeps a new call from reaching its template.
func (r Rules) TooLargeFor(c *calls.Call) bool { return r.oversize != "" && !c.ExitHandler }

// FailsDAG reports whether a DAG ends Failed whatever its tasks did. A stop or terminate does that, and a deadline does not.
func (r Rules) FailsDAG(c *calls.Call) bool {
	cause := r.ShutdownOf(c)
	return cause != nil && cause.Strategy != ""
}

// WorkflowResult returns the result of a workflow whose root has ended in the given phase, if a shutdown decides it.
func (r Rules) WorkflowResult(root api.Phase) (phase api.Phase, message string, decided bool) {
	if r.oversize != "" {
		return api.Error, r.oversize, true
	}
	if r.written == "" || !root.Unsuccessful() {
		return "", "", false
	}
	return root, (&Cause{Strategy: r.written}).Message(), true
}

// HasFailFast reports whether a frame's template asks for fail-fast.
func HasFailFast(f *calls.Frame) bool { return values.IsTrue(f.Call.Template.FailFast) }

// FailingFast reports whether a frame's template has failFast and a call that has failed. f may be nil.
func (r Rules) FailingFast(f *calls.Frame) bool {
	return f != nil && HasFailFast(f) && r.Graph.Load(f.ID).Failed > 0
}

// FailsFast reports whether fail-fast keeps a call from starting, or from going on to a new attempt.
func (r Rules) FailsFast(c *calls.Call) bool { return !c.IsHook() && r.FailingFast(c.In) }

// EndsWait reports whether a call that waits for a person, a timer or a lock must fail instead, and with what message.
func (r Rules) EndsWait(c *calls.Call) (message string, ends bool) {
	if cause := r.ShutdownOf(c); cause != nil {
		return cause.Message(), true
	}
	return statustext.FailFast.Message(), r.FailsFast(c)
}

// Excuses reports whether continueOn lets a frame go on after one of its steps has ended in this phase. A shutdown
// overrides continueOn.
func (r Rules) Excuses(f *calls.Frame, step *spec.Step, phase api.Phase) bool {
	on := step.ContinueOn
	return on != nil && (phase == api.Failed && on.Failed || phase == api.Error && on.Error) && r.ShutdownOf(f.Call) == nil
}
