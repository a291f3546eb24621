package walk

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// hooks is the state of one call's hooks.
type hooks struct {
	lifecycle []*hook
	exit      *hook
}

type hook struct {
	*call
	expression string
	isExit     bool
	// refused is the subject's record when the expression was last false for reasons
	// that only a change to that record can alter.
	refused *api.Node
}

func (c *call) newHook(name string, written spec.Hook) *hook {
	return &hook{expression: written.Expression, call: &call{Call: calls.Call{
		Position: calls.Position{Name: name, In: c.In, Parents: childOf(c.ID)},
		Step:     &spec.Step{Template: written.Template, TemplateRef: written.TemplateRef, Arguments: written.Arguments},
		Item:     c.Item, Subject: &c.Call, ExitHandler: c.ExitHandler,
	}}}
}

// exitHook returns the call's exit hook, or nil. With no arguments of its own, it gets the workflow's.
func (c *call) exitHook(workflow *spec.Workflow) *hook {
	written, ok := calls.ExitHook(c.Step.OnExit, c.Step.Hooks)
	if !ok {
		return nil
	}
	if len(written.Arguments.Parameters)+len(written.Arguments.Artifacts) == 0 {
		written.Arguments = vars.WorkflowArguments(workflow)
	}
	h := c.newHook(statustext.ExitHookName(c.Name), written)
	h.isExit, h.ExitHandler = true, true
	return h
}

func (c *call) newHooks(workflow *spec.Workflow) *hooks {
	all := &hooks{}
	for _, name := range slices.Sorted(maps.Keys(c.Step.Hooks)) {
		if c.hasLifecycleHooks && name != spec.ExitHook {
			all.lifecycle = append(all.lifecycle, c.newHook(statustext.HookName(c.Name, name), c.Step.Hooks[name]))
		}
	}
	if c.hasExitHook {
		all.exit = c.exitHook(workflow)
	}
	return all
}

// runHooks runs the hooks of a call that has a node. The exit hook follows the others. A hook that is a daemon counts as
// done once it is ready.
func (w *Walker) runHooks(c *call) flow.Result {
	if len(c.Step.Hooks) == 0 && c.Step.OnExit == "" {
		return flow.Done
	}
	if c.hooks == nil {
		c.hooks = c.newHooks(w.Plan.Spec)
	}
	if len(c.hooks.lifecycle) > 0 {
		w.Pods.RecordNow(c.ID, w.Clock.Now)
	}
	n, all := w.Graph.Get(c.ID), flow.Done
	// A step that is skipped has no hooks, but a task may watch for that.
	mayFire := n.Phase != api.Skipped || c.IsTask() && graph.EffectivePhase(n) == api.Skipped
	for _, h := range c.hooks.lifecycle {
		all = all.And(w.runHook(h, mayFire))
	}
	if c.hooks.exit == nil || all.IsWaiting() || !n.Phase.Finished() {
		return all
	}
	mayFire = n.Phase.Completed() && w.Interrupts.ExitHandlers == nil && !w.Locks.Held.Lacks(c.In)
	return w.runHook(c.hooks.exit, mayFire)
}

// runHook runs a hook that has fired, or fires now.
func (w *Walker) runHook(h *hook, mayFire bool) flow.Result {
	if find(w.Graph, &h.Position) == nil {
		if !mayFire {
			return flow.Done
		}
		fires, err := h.fires(w.Vars)
		if err != nil {
			w.skip(&h.Call, api.Error, fmt.Sprintf("unable to evaluate expression '%s': %v", h.expression, err))
		}
		if !fires {
			return flow.Done
		}
	}
	if r := w.runCall(h.call); r.IsWaiting() {
		return r
	}
	return flow.Done
}

// fires evaluates a hook's expression. An error counts only once the subject has run, and never for an output that did
// not come.
func (h *hook) fires(v *vars.Sources) (bool, error) {
	n := v.Graph.Get(h.Subject.ID)
	// Only an exit hook may do without an expression.
	if always := h.expression == "" && h.isExit; always || h.refused == n {
		return always, nil
	}
	fires, stable, err := v.HookFires(&h.Call, h.expression)
	// A short step may never have been seen running.
	if !fires && !h.isExit && ran(n) && v.HookWouldHaveFired(&h.Call, h.expression) {
		return true, nil
	}
	if !fires && stable {
		h.refused = n
	}
	if !n.Phase.Completed() || lacksOutput(err) {
		err = nil
	}
	return fires, err
}

func lacksOutput(err error) bool {
	missing, ok := errors.AsType[*expr.MissingError](err)
	return ok && (strings.Contains(missing.Name, ".outputs.") || strings.HasSuffix(missing.Name, ".exitCode"))
}

// ran reports whether a node has completed, and was running before that.
func ran(n *api.Node) bool {
	if n.Type.RunsPod() {
		return n.Phase.Completed() && n.Outputs != nil
	}
	return n.Phase.Completed() && n.Type != api.TypeSkipped
}

// brokenHooks returns the hooks of n that could not even be started. One that runs and fails does not count against its
// subject.
func brokenHooks(g *graph.Graph, n *api.Node) (broken []*api.Node) {
	for child := range g.Children(n) {
		if child.Flag.Hooked && child.Type == api.TypeSkipped && graph.IsBroken(child) && statustext.Encloses(n.Name, child.Name) {
			broken = append(broken, child)
		}
	}
	return broken
}
