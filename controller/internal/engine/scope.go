package engine

import (
	"hash/fnv"
	"iter"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// scope is the variables that one piece of an author's text can see. It is an expr.Vars,
// and works a value out only when it is asked for.
//
// Text is expanded exactly once, so a value is never taken for a tag. Where a tag can
// only be resolved further in, such as {{pod.name}} in an argument, the scope goes back
// to the author's text and expands that with the inner frame in view.
type scope struct {
	*evaluation
	// frame runs the template that holds the text, and is nil for the workflow's spec.
	frame *frame
	// call is set if the text is part of a step, task or hook.
	call *call
	// seesOut lets the text name the steps around its template.
	seesOut bool
}

// evaluation is shared by the scopes that one expansion leads through.
type evaluation struct {
	p *pass
	// late is the frame that the text is expanded for, or nil.
	late *frame
	// readers are the calls whose text has led to an input being bound again, innermost first.
	readers []*scope
	// derived holds values that took an expansion of their own, which bounds the cost
	// of values that name each other.
	derived map[derivedKey]string
	// fault is why a variable that should exist could not be given.
	fault error

	// named is set while a reference to an artifact is followed, and holds those that it has looked up.
	named map[string]*storage.Artifact

	// judging is set for a retry expression.
	judging bool
	// asRunning shows a hook's subject as it was while it ran.
	asRunning bool
	// hideSteps makes every step and task unknown.
	hideSteps bool
	// standIns fills in for the outputs that will never come.
	standIns bool

	// readItem says that the text asked for an item, and volatile that it read
	// something that can change while a hook's subject does not.
	readItem, volatile bool
}

type derivedKey struct {
	frame *frame
	name  string
}

// lateVariables are those that an outer template may pass inwards unresolved.
var lateVariables = []string{"pod.name", "retries", "lastRetry", "workflow.outputs", "workflow.status", "workflow.failures"}

// callVariables are those that an input may leave for the step or task that reads it.
var callVariables = []string{"item", "steps", "tasks", "workflow.outputs"}

// mayName reports whether a text may have a tag with one of the variables.
func mayName(text string, variables []string) bool {
	return strings.Contains(text, "{{") && slices.ContainsFunc(variables, func(name string) bool { return strings.Contains(text, name) })
}

// newScope returns the scope of the text in f's template, or of the workflow's spec if f is nil.
func (p *pass) newScope(f *frame) *scope {
	return &scope{evaluation: &evaluation{p: p, late: f}, frame: f}
}

// callScope returns the scope of what the author wrote at a call.
func (p *pass) callScope(c *call) *scope {
	return &scope{evaluation: &evaluation{p: p}, frame: c.in, call: c}
}

// at returns the scope of another text within the same evaluation.
func (s *scope) at(f *frame, c *call) *scope {
	return &scope{evaluation: s.evaluation, frame: f, call: c}
}

// env returns the environment for one field. Its random numbers follow from the
// workflow, the node and the field, so every replica draws the same.
func (s *scope) env(field string) expr.Env {
	var node string
	if s.call != nil {
		node = s.call.name
	} else if s.frame != nil {
		node = s.frame.name
	}
	return expr.Env{Vars: s, Now: s.p.now, Seed: s.p.seed(node, field), Meter: &s.p.meter}
}

func (p *pass) seed(node, field string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(string(p.wf.UID) + "\x00" + node + "\x00" + field))
	return h.Sum64()
}

// condition expands and evaluates a bare expression.
func (s *scope) condition(source string) (bool, error) {
	env := s.env("expression")
	source, err := expr.Expand(source, env)
	if err != nil {
		return false, err
	}
	return expr.EvalBool(source, env)
}

// essential reports whether a variable can never be resolved later if it cannot be now.
func essential(name string) bool {
	root, rest, _ := strings.Cut(name, ".")
	return root == "item" || (root == "steps" || root == "tasks") && rest != "name"
}

// derive works out a value once for each evaluation. A value that names itself gets raw.
func (s *scope) derive(f *frame, name, raw string, work func() (string, error)) string {
	key := derivedKey{f, name}
	if value, ok := s.derived[key]; ok {
		return value
	}
	if s.derived == nil {
		s.derived = map[derivedKey]string{}
	}
	s.derived[key] = raw
	if value, err := work(); err == nil {
		s.derived[key] = value
	}
	return s.derived[key]
}

// outward yields the scope, and then those whose variables show through it: an inline
// template sees what its caller sees.
func (s *scope) outward() iter.Seq[*scope] {
	return func(yield func(*scope) bool) {
		for at := s; yield(at) && at.frame != nil && (s.seesOut || at.frame.call.step.Inline != nil); {
			at = s.at(at.frame.in, at.frame.call)
		}
	}
}

// Lookup implements expr.Vars.
func (s *scope) Lookup(name string) (string, bool) {
	root, rest, _ := strings.Cut(name, ".")
	if root == "workflow" {
		return s.workflowValue(rest)
	}
	s.readItem = s.readItem || root == "item"
	if value, ok := s.visibleValue(root, name); ok {
		return value, true
	}
	if !essential(name) {
		if s.late == nil || s.late == s.frame {
			return "", false
		}
		return s.at(s.late, nil).frameValue(name)
	}
	for _, reader := range slices.Backward(s.readers) {
		if value, ok := reader.visibleValue(root, name); ok {
			return value, true
		}
	}
	if !s.standIns || root == "item" {
		return "", false
	}
	return s.standIn(name)
}

func (s *scope) visibleValue(root, name string) (string, bool) {
	for at := range s.outward() {
		if value, ok := at.ownValue(root, name); ok {
			return value, true
		}
	}
	return "", false
}

func (s *scope) ownValue(root, name string) (string, bool) {
	switch {
	case root == "item":
		if s.call == nil || s.call.item == nil {
			return "", false
		}
		return s.itemValue(s.call.item, name)
	case s.frame == nil:
		return "", false
	case essential(name):
		return s.stepValue(name)
	}
	return s.frameValue(name)
}

// Names implements expr.Vars.
func (s *scope) Names(prefix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		seen := map[string]bool{}
		for _, name := range s.candidates(prefix) {
			if !strings.HasPrefix(name, prefix) || seen[name] {
				continue
			}
			seen[name] = true
			if _, ok := s.Lookup(name); ok && !yield(name) {
				return
			}
		}
	}
}

// candidates returns names that include every variable under the prefix.
func (s *scope) candidates(prefix string) []string {
	root, _, _ := strings.Cut(prefix, ".")
	if root == "workflow" {
		return s.workflowNames(prefix)
	}
	s.readItem = s.readItem || root == "item"
	var names []string
	for at := range s.outward() {
		switch {
		case root == "item" && at.call != nil && at.call.item != nil:
			for key := range at.call.item.fields {
				names = append(names, "item."+key)
			}
		case root == "item", at.frame == nil:
		case root == "steps", root == "tasks":
			names = append(append(names, root+".name"), at.stepNames(prefix)...)
		default:
			names = append(names, at.frame.names(root)...)
		}
	}
	if s.late != nil && s.late != s.frame {
		names = append(names, s.late.names(root)...)
	}
	return names
}
