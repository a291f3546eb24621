package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// What a hook adds to its subject's name.
const (
	exitSuffix = ".onExit"
	hookInfix  = ".hooks."
)

// hooks is the state of one call's hooks.
type hooks struct {
	built     bool
	lifecycle []*hook
	exit      *hook
}

type hook struct {
	*call
	expression string
	// refused is the subject's record when the expression was last false for reasons
	// that only a change to that record can alter.
	refused *api.Node
}

func (c *call) hookCall(suffix string, h spec.Hook) *call {
	return &call{
		site:    site{name: c.name + suffix, in: c.in, parents: childOf(c.id)},
		step:    &spec.Step{Template: h.Template, TemplateRef: h.TemplateRef, Arguments: h.Arguments},
		item:    c.item,
		subject: c, exitHandler: c.exitHandler || suffix == exitSuffix,
	}
}

// exitHook returns a step's exit hook. With no arguments of its own, it gets the workflow's.
func (p *pass) exitHook(step *spec.Step) (spec.Hook, bool) {
	h, ok := step.Hooks[spec.ExitHook]
	if step.OnExit != "" {
		h, ok = spec.Hook{Template: step.OnExit}, true
	}
	if ok && len(h.Arguments.Parameters)+len(h.Arguments.Artifacts) == 0 {
		h.Arguments = p.workflowArguments()
	}
	return h, ok
}

func (p *pass) buildHooks(c *call) {
	c.hooks.built = true
	for _, name := range slices.Sorted(maps.Keys(c.step.Hooks)) {
		if h := c.step.Hooks[name]; c.watched && name != spec.ExitHook {
			c.hooks.lifecycle = append(c.hooks.lifecycle, &hook{call: c.hookCall(hookInfix+name, h), expression: h.Expression})
		}
	}
	if h, ok := p.exitHook(c.step); ok && c.guarded {
		c.hooks.exit = &hook{call: c.hookCall(exitSuffix, h), expression: h.Expression}
	}
}

// runHooks runs the hooks of a call that has a node. The exit hook follows the others.
func (p *pass) runHooks(c *call) state {
	if len(c.step.Hooks) == 0 && c.step.OnExit == "" {
		return done
	}
	if !c.hooks.built {
		p.buildHooks(c)
	}
	if len(c.hooks.lifecycle) > 0 {
		p.recordNow(c.id)
	}
	n, hooksState := p.graph.Get(c.id), done
	// A step that is skipped has no hooks, but a task may watch for that.
	mayFire := n.Phase != api.Skipped || c.isTask() && result(n) == api.Skipped
	for _, h := range c.hooks.lifecycle {
		if p.runHook(h, mayFire) == busy {
			hooksState = busy
		}
	}
	if exit := c.hooks.exit; exit != nil && hooksState == done && n.Phase.Finished() &&
		p.runHook(exit, n.Phase.Completed() && p.halt(true) == nil && !p.lacksLocks(c.in)) == busy {
		return busy
	}
	return hooksState
}

// runHook runs a hook that has fired, or fires now.
func (p *pass) runHook(h *hook, mayFire bool) state {
	if p.find(&h.site) == nil {
		if !mayFire {
			return done
		}
		fires, err := p.fires(h)
		if err != nil {
			p.skip(h.call, api.Error, fmt.Sprintf("unable to evaluate expression '%s': %v", h.expression, err))
		}
		if !fires {
			return done
		}
	}
	return p.runCall(h.call)
}

// fires evaluates a hook's expression. An error counts only once the subject has run,
// and never for an output that did not come.
func (p *pass) fires(h *hook) (bool, error) {
	n := p.graph.Get(h.subject.id)
	// Only an exit hook may do without an expression.
	if always := h.expression == "" && h == h.subject.hooks.exit; always || h.refused == n {
		return always, nil
	}
	s := p.callScope(h.call)
	fires, err := s.condition(h.expression)
	if !fires && h != h.subject.hooks.exit && ran(n) {
		// A short step may never have been seen running.
		earlier := p.callScope(h.call)
		earlier.asRunning = true
		if fired, _ := earlier.condition(h.expression); fired {
			return true, nil
		}
	}
	if !fires && !s.volatile {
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

// brokenHook returns a hook of n that could not even be started, or nil. One that runs
// and fails does not count against its subject.
func (p *pass) brokenHook(n *api.Node, exitToo bool) *api.Node {
	for child := range p.graph.Children(n) {
		suffix, own := strings.CutPrefix(child.Name, n.Name)
		if own && child.Flag.Hooked && child.Type == api.TypeSkipped && broken(child) && (exitToo || suffix != exitSuffix) {
			return child
		}
	}
	return nil
}
