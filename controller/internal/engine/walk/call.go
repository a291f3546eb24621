package walk

import (
	"fmt"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/interrupt"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// call is a calls.Call with the walk's own state.
type call struct {
	calls.Call
	// These say whether the step's hooks belong to this call. For a loop, some belong to the whole and some to each item.
	hasLifecycleHooks, hasExitHook bool

	// frame runs the template, or holds its Retry node. It is nil until the template is reached.
	frame   *frame
	retries *retries
	// hooks is nil until the hooks are reached.
	hooks *hooks
}

// newCall returns the call of a step or task of the template that f runs.
func newCall(f *calls.Frame, name string, step *spec.Step, parents func() []string) *call {
	at := calls.Position{Name: name, In: f, Parents: parents}
	return &call{Call: calls.Call{Position: at, Step: step, ExitHandler: f.Call.ExitHandler}, hasLifecycleHooks: true, hasExitHook: true}
}

// runCall takes a call through its condition, its template and its hooks. It never fails: a failure ends the call's node.
func (w *Walker) runCall(c *call) flow.Result {
	n := find(w.Graph, &c.Position)
	if n != nil && c.frame != nil && n == c.frame.idle {
		return flow.Waiting(flow.WaitPod)
	}
	if n == nil {
		if w.Interrupts.FailsFast(&c.Call) {
			return flow.Done
		}
		if r := w.begin(&c.Call); !r.IsDone() {
			return r
		}
		n = w.Graph.Get(c.ID)
	}
	if n != nil && n.Phase.Finished() {
		w.Status.ExportDefaults(n)
	} else if r := w.runTemplate(c); !c.HasNode() {
		return r
	}
	// The hooks come first, since they may bring the node up to date with its pod.
	hooks := w.runHooks(c)
	return hooks.And(resultOf(w.Graph.Get(c.ID)))
}

// begin is done once a new call may go on to its template, or has been given a node that says why it does not.
func (w *Walker) begin(c *calls.Call) flow.Result {
	if r := w.awaitTurn(c, w.parallelism.RoomToStart); !r.IsDone() {
		return r
	}
	if w.Interrupts.TooLargeFor(c) {
		w.skip(c, api.Error, interrupt.OversizeMessage)
		return flow.Done
	}
	condition, holds, err := w.Vars.When(c)
	if err != nil {
		w.skip(c, api.Error, err.Error())
	} else if !holds {
		return w.freezeAndSkip(c, api.Skipped, fmt.Sprintf("when '%s' evaluated false", condition))
	}
	return flow.Done
}

// awaitTurn is done if a call, or its next attempt, may get a node now. room is the check of parallelism that applies.
func (w *Walker) awaitTurn(c *calls.Call, room func(*calls.Call) flow.Result) flow.Result {
	// A call that a shutdown covers will fail at once, and so takes up no room.
	if r := w.Budget.AnotherNode(); !r.IsDone() || w.Interrupts.ShutdownOf(c) != nil {
		return r
	}
	if most := w.Plan.Spec.Parallelism; most != nil && *most <= 0 {
		w.Waits.Explain("Waiting while spec.parallelism is 0")
		return w.Waits.AddOnce(flow.Wait{Kind: flow.WaitPerson, Cause: "spec.parallelism is 0", Until: "someone raises it"})
	}
	if w.Graph.Pods().Awaiting >= w.Asker.Room() {
		const cause = "too many pods are being started at once"
		return w.Waits.AddOnce(flow.Wait{Kind: flow.WaitParallelism, Cause: cause, Until: "some of them have started"})
	}
	return room(c)
}

// freeze fetches the shared template of a call that will not run, since later steps may read its outputs' defaults.
// It never fails: if the template cannot be had, there are no defaults.
func (w *Walker) freeze(c *calls.Call) flow.Result {
	target, err := w.Vars.Target(c)
	if err != nil || target.TemplateRef == nil || strings.Contains(target.TemplateRef.Name, "{{") || w.Interrupts.ShutdownOf(c) != nil {
		return flow.Done
	}
	_, missing, _ := w.Plan.Resolve(c.In.TemplateScope(), target, w.Asker.Library)
	if r := w.Asker.Templates(missing); r.IsWaiting() {
		return r
	}
	return flow.Done
}

// skip records a call that never reaches its template.
func (w *Walker) skip(c *calls.Call, phase api.Phase, message string) {
	n := w.draft(c, api.TypeSkipped, phase)
	n.Message = message
	w.create(&c.Position, n)
}

func (w *Walker) freezeAndSkip(c *calls.Call, phase api.Phase, message string) flow.Result {
	r := w.freeze(c)
	if r.IsDone() {
		w.skip(c, phase, message)
	}
	return r
}
