package vars

import (
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Target returns the call's template or templateRef with its tags expanded, and keeps that in the call.
func (src *Sources) Target(c *calls.Call) (*spec.Step, error) {
	if c.Target != nil {
		return c.Target, nil
	}
	env := src.atCall(c).Env("template")
	name, err := expr.Expand(c.Step.Template, env)
	if err != nil {
		return nil, err
	}
	ref, err := expr.ExpandTree(c.Step.TemplateRef, env)
	if err != nil {
		return nil, err
	}
	c.Target = c.Step
	if name != c.Step.Template || ref != nil && *ref != *c.Step.TemplateRef {
		c.Target = &spec.Step{Name: c.Step.Name, Template: name, TemplateRef: ref}
	}
	return c.Target, nil
}

// When expands and evaluates the condition of a call.
func (src *Sources) When(c *calls.Call) (condition string, holds bool, err error) {
	condition, holds, _, err = src.atCall(c).when()
	return condition, holds, err
}

func (s *Scope) when() (condition string, holds bool, read reads, err error) {
	if s.call.Step.When == "" {
		return "", true, 0, nil
	}
	condition, err = s.require(s.call.Step.When, "when")
	if err == nil {
		holds, err = expr.MeteredWhen(condition, s.src.Meter)
	}
	return condition, holds, s.reads, err
}

// CheckReferences returns the error that a call would meet in its condition or its arguments.
func (src *Sources) CheckReferences(c *calls.Call) error {
	s := src.atCall(c)
	if _, holds, _, err := s.when(); err != nil || !holds {
		return err
	}
	for _, argument := range c.Step.Arguments.Parameters {
		if _, err := s.argument(&argument); err != nil && !s.namesAbsent(&argument) {
			return err
		}
	}
	return nil
}

// condition expands and evaluates a bare expression.
func (s *Scope) condition(source string) (holds bool, read reads, err error) {
	env := s.Env("expression")
	source, err = expr.Expand(source, env)
	if err == nil {
		holds, err = expr.EvalBool(source, env)
	}
	return holds, s.reads, err
}

// HookFires evaluates a hook's expression. stable says that only a change to the subject's node can alter the answer.
func (src *Sources) HookFires(hook *calls.Call, expression string) (fires, stable bool, err error) {
	fires, read, err := src.atCall(hook).condition(expression)
	return fires, read&readVolatile == 0, err
}

// HookWouldHaveFired evaluates a hook's expression with its subject as that was while it ran.
func (src *Sources) HookWouldHaveFired(hook *calls.Call, expression string) bool {
	fires, _, _ := src.atCall(hook).seenAs(subjectRunning).condition(expression)
	return fires
}

// RetryAllowed evaluates the retry expression of the Retry node that f holds. In it, lastRetry is the attempt that has just
// ended, and retries is that attempt's own number.
func (src *Sources) RetryAllowed(f calls.Frame, ended *api.Node, number int, expression string) (bool, error) {
	f.Attempt = &calls.Attempt{Number: number, Previous: ended}
	allowed, _, err := src.InTemplate(&f).seenAs(afterAttempt).condition(expression)
	return allowed, err
}
