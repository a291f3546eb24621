package engine

import (
	"fmt"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// state is how far a call has come, with its hooks.
type state int

const (
	// busy holds back whatever follows.
	busy state = iota
	// serving is a ready daemon: what follows may start, and it must still be watched.
	serving
	// done needs no further visit.
	done
)

// call is one use of a template: the entrypoint, a step, a task, an item of either, or a hook.
type call struct {
	site
	// step is what the author wrote, with its tags.
	step *spec.Step
	item *item
	// subject is the call that this one is a hook of, or nil.
	subject *call
	// exitHandler says that the call is an exit handler or lies inside one.
	exitHandler bool
	// watched and guarded say that the step's lifecycle hooks, and its exit hook, belong to this call.
	watched, guarded bool

	// target is the step's template or templateRef, expanded.
	target   *spec.Step
	template *plan.Template
	// frame runs the template, or holds its Retry node.
	frame *frame
	retry *retry
	hooks hooks
	// memoization goes on the call's node and on its attempts.
	memoization *api.Memoization
	// idle is the record of a node that needs no visit until its pod has news.
	idle *api.Node
}

// newCall returns the call of a step or task of the template that f runs.
func (f *frame) newCall(name string, step *spec.Step, parents func() []string) *call {
	return &call{
		site: site{name: name, in: f, parents: parents}, step: step,
		exitHandler: f.call.exitHandler, watched: true, guarded: true,
	}
}

func (c *call) isTask() bool { return c.subject == nil && c.in != nil && c.in.call.template.DAG != nil }

// runCall takes a call through its condition, its template and its hooks.
func (p *pass) runCall(c *call) state {
	n := p.find(&c.site)
	if n != nil && n == c.idle {
		return busy
	}
	if n == nil {
		if c.subject == nil && p.failingFast(c.in) {
			return done
		}
		if !p.admit(c, false) {
			return busy
		}
		if !c.exitHandler && p.Oversize() != "" {
			p.skip(c, api.Error, oversizeMessage)
		} else if !p.checkWhen(c) && c.id == "" {
			return busy
		}
		n = p.graph.Get(c.id)
	}
	if n == nil || !n.Phase.Finished() {
		p.runTemplate(c)
	} else {
		p.exportDefaults(n)
	}
	if c.id == "" {
		return busy
	}
	return min(p.runHooks(c), stateOf(p.graph.Get(c.id)))
}

func stateOf(n *api.Node) state {
	switch {
	case n.Phase.Finished():
		return done
	case n.Daemoned:
		return serving
	}
	return busy
}

// checkWhen reports whether a call is to run, and records one that is not.
func (p *pass) checkWhen(c *call) bool {
	condition, holds, err := p.callScope(c).when(c.step.When)
	switch {
	case err != nil:
		p.skip(c, api.Error, err.Error())
	case !holds && p.freeze(c):
		p.skip(c, api.Skipped, fmt.Sprintf("when '%s' evaluated false", condition))
	}
	return err == nil && holds
}

// freeze fetches the shared template of a call that will not run, since later steps may
// read its outputs' defaults. It reports whether there is nothing more to wait for.
func (p *pass) freeze(c *call) bool {
	target, err := p.target(c)
	if err != nil || target.TemplateRef == nil || strings.Contains(target.TemplateRef.Name, "{{") || p.halt(c.exitHandler) != nil {
		return true
	}
	_, missing, _ := p.plan.Resolve(c.in.templateScope(), target, p.library)
	return len(missing) == 0 || p.askTemplates(missing) != nil
}

// when expands and evaluates a step's condition.
func (s *scope) when(source string) (condition string, holds bool, err error) {
	if source == "" {
		return "", true, nil
	}
	if condition, err = s.require(source, "when"); err != nil {
		return "", false, err
	}
	holds, err = expr.MeteredWhen(condition, &s.p.meter)
	return condition, holds, err
}

// skip records a call that never reaches its template.
func (p *pass) skip(c *call, phase api.Phase, message string) {
	n := p.draft(c, api.TypeSkipped, phase)
	n.Message = message
	p.create(&c.site, n)
}

// draft starts the record of a node that belongs to a call.
func (p *pass) draft(c *call, kind api.NodeType, phase api.Phase) api.Node {
	target, err := p.target(c)
	if err != nil {
		target = c.step
	}
	return api.Node{
		Type: kind, Phase: phase, TemplateName: target.Template, TemplateRef: target.TemplateRef,
		Flag: api.NodeFlag{Hooked: c.subject != nil}, Memoization: c.memoization,
	}
}

// target returns the call's template or templateRef with its tags expanded.
func (p *pass) target(c *call) (*spec.Step, error) {
	if c.target != nil {
		return c.target, nil
	}
	env := p.callScope(c).env("template")
	name, err := expr.Expand(c.step.Template, env)
	if err != nil {
		return nil, err
	}
	ref, err := expr.ExpandTree(c.step.TemplateRef, env)
	if err != nil {
		return nil, err
	}
	c.target = c.step
	if name != c.step.Template || ref != nil && *ref != *c.step.TemplateRef {
		c.target = &spec.Step{Name: c.step.Name, Template: name, TemplateRef: ref}
	}
	return c.target, nil
}

// excused reports whether continueOn lets the workflow go on after a step ends in this phase.
// Nothing goes on once it is halted.
func (p *pass) excused(f *frame, step *spec.Step, phase api.Phase) bool {
	on := step.ContinueOn
	return on != nil && (phase == api.Failed && on.Failed || phase == api.Error && on.Error) && p.halt(f.call.exitHandler) == nil
}
