// Package vars says what the tags in a workflow's text stand for, and expands them. It reads the graph through a
// graph.View, and changes no node.
//
// A [Scope] is the variables that one piece of an author's text can see: text in the workflow's spec, in a template, or
// at a call. It works a value out only when that is asked for.
//
// Text is expanded exactly once, so a value is never taken for a tag: an output that happens to contain "{{item}}" stays
// as it is. Some tags can only be resolved further in than they are written. Suppose that a step passes "{{retries}}" as
// an argument. The step has no such variable, so the input keeps the tag. When an attempt then reads the input, the scope
// does not expand the input's value. It goes back to the author's text at the step, and expands that with the attempt in
// view.
//
// To add a variable, give it a case in workflow.go, template.go or steps.go, and a name in the list beside that case.
// The validator in package plan must know of it too.
package vars

import (
	"hash/fnv"
	"iter"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/internal/argoversion"
)

// Sources is all that a variable's value may come from, during one decision.
type Sources struct {
	Workflow *api.Workflow
	Plan     *plan.Plan
	Graph    graph.View
	Argo     argoversion.Rules
	Now      time.Time
	// Oversize says that the workflow is over its size limit, and so will end in Error.
	Oversize   bool
	ConfigMaps ConfigMaps
	// Meter is charged for every expression.
	Meter *expr.Meter
	Cache *Cache
}

// ConfigMaps reads the value of a parameter from a ConfigMap, or waits for it.
type ConfigMaps interface {
	Parameter(*api.ValueFrom) (string, flow.Result)
}

// Cache is kept between decisions. The zero value is empty.
type Cache struct {
	// parameters holds the workflow parameters that come from ConfigMaps.
	parameters map[string]string
	// lastList spares nested loops from each parsing and holding the same list.
	lastList parsedList
}

// Scope is the variables that one piece of text can see. It is an expr.Vars, and serves one expansion.
type Scope struct {
	src *Sources
	*evaluation
	options
	// frame runs the template that holds the text, and is nil for the workflow's spec.
	frame *calls.Frame
	// call is set if the text is part of a step, task or hook.
	call *calls.Call
	// seesOut lets the text name the steps around its template.
	seesOut bool
}

// options pass from a scope to those that its look-ups lead through. They are set on a copy, and never changed back.
type options struct {
	view view
	// standIns fills in for the outputs that will never come.
	standIns bool
	// late is the frame that the text is expanded for, or nil.
	late *calls.Frame
	// readers are the calls whose text has led to an input being bound again, innermost last.
	readers []*calls.Call
	// artifacts is nil unless a reference to an artifact is being followed. It then collects those that are looked up.
	artifacts map[string]*storage.Artifact
}

// view is a way of showing the workflow other than as it is. The zero view shows it as it is.
type view uint8

const (
	// afterAttempt is for a retry expression, in which an attempt with no exit code has -1 and not 0.
	afterAttempt view = iota + 1
	// subjectRunning shows a hook's subject as it was while it ran.
	subjectRunning
	// withoutSteps makes every step and task unknown.
	withoutSteps
)

// evaluation is what the look-ups of one expansion leave behind, since expr.Vars lets them return only a value.
type evaluation struct {
	// derived holds values that took an expansion of their own, which bounds the cost of values that name each other.
	derived map[derivedKey]string
	// fault is why a variable that should exist could not be given.
	fault error
	// reads is returned by when and condition, along with their result.
	reads reads
}

// reads is a set of the kinds of variable that a condition has read.
type reads uint8

const (
	readItem reads = 1 << iota
	// readVolatile is for whatever can change while a hook's subject does not.
	readVolatile
)

type derivedKey struct {
	frame *calls.Frame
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

// InSpec returns the scope of the text in the workflow's spec.
func (src *Sources) InSpec() *Scope { return src.InTemplate(nil) }

// InTemplate returns the scope of the text in a frame's template.
func (src *Sources) InTemplate(f *calls.Frame) *Scope {
	return &Scope{src: src, evaluation: &evaluation{}, options: options{late: f}, frame: f}
}

// atCall returns the scope of what the author wrote at a call.
func (src *Sources) atCall(c *calls.Call) *Scope {
	return &Scope{src: src, evaluation: &evaluation{}, frame: c.In, call: c}
}

// at returns the scope of another text within the same expansion.
func (s *Scope) at(f *calls.Frame, c *calls.Call) *Scope {
	return &Scope{src: s.src, evaluation: s.evaluation, options: s.options, frame: f, call: c}
}

// seenAs returns the scope with another view.
func (s *Scope) seenAs(v view) *Scope {
	other := *s
	other.view = v
	return &other
}

// Enclosing returns the scope of the Steps or DAG template around this one, for text that goes into this one's pod.
func (s *Scope) Enclosing() *Scope { return s.at(s.frame.In, nil) }

// SeeingOut returns the scope for text of the workflow's spec that goes into this template's pod. Such text, a volume for
// example, may name the outputs of earlier steps.
func (s *Scope) SeeingOut() *Scope {
	outer := s.at(s.frame, nil)
	outer.seesOut = true
	return outer
}

func (s *Scope) isHook() bool { return s.call != nil && s.call.IsHook() }

// Env returns the environment for one field. Its random numbers follow from the
// workflow, the node and the field, so every replica draws the same.
func (s *Scope) Env(field string) expr.Env {
	var node string
	if s.call != nil {
		node = s.call.Name
	} else if s.frame != nil {
		node = s.frame.Name
	}
	return expr.Env{Vars: s, Now: s.src.Now, Seed: s.src.seed(node, field), Meter: s.src.Meter}
}

func (src *Sources) seed(node, field string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(string(src.Workflow.UID) + "\x00" + node + "\x00" + field))
	return h.Sum64()
}

// essential reports whether a variable is an item, a step or a task. If one of those is missing, no inner template will have it.
func essential(name string) bool {
	root, rest, _ := strings.Cut(name, ".")
	return root == "item" || (root == "steps" || root == "tasks") && rest != "name"
}

// derive works out a value once for each expansion. It gives the raw text if that fails, or if the value names itself.
func (s *Scope) derive(f *calls.Frame, name, raw string, work func() (string, error)) string {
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
func (s *Scope) outward() iter.Seq[*Scope] {
	return func(yield func(*Scope) bool) {
		for at := s; yield(at) && at.frame != nil && (s.seesOut || at.frame.Call.Step.Inline != nil); {
			at = s.at(at.frame.In, at.frame.Call)
		}
	}
}

// Lookup implements expr.Vars. It tries the text's own template, and then those that show through it. After that, a variable
// of a template may come from the frame that the text is expanded for, and a step or item from a call that reads the text.
func (s *Scope) Lookup(name string) (string, bool) {
	root, rest, _ := strings.Cut(name, ".")
	if root == "workflow" {
		return s.workflowValue(rest)
	}
	if root == "item" {
		s.reads |= readItem
	}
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
		if value, ok := s.at(reader.In, reader).visibleValue(root, name); ok {
			return value, true
		}
	}
	if !s.standIns || root == "item" {
		return "", false
	}
	return s.standIn(name)
}

func (s *Scope) visibleValue(root, name string) (string, bool) {
	for at := range s.outward() {
		if value, ok := at.ownValue(root, name); ok {
			return value, true
		}
	}
	return "", false
}

func (s *Scope) ownValue(root, name string) (string, bool) {
	switch {
	case root == "item":
		if s.call == nil || s.call.Item == nil {
			return "", false
		}
		return s.itemValue(s.call.Item, name)
	case s.frame == nil:
		return "", false
	case essential(name):
		return s.stepValue(name)
	}
	return s.frameValue(name)
}

// Names implements expr.Vars.
func (s *Scope) Names(prefix string) iter.Seq[string] {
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
func (s *Scope) candidates(prefix string) []string {
	root, _, _ := strings.Cut(prefix, ".")
	if root == "workflow" {
		return s.workflowNames(prefix)
	}
	if root == "item" {
		s.reads |= readItem
	}
	var names []string
	for at := range s.outward() {
		switch {
		case root == "item" && at.call != nil && at.call.Item != nil:
			for key := range at.call.Item.Fields {
				names = append(names, "item."+key)
			}
		case root == "item", at.frame == nil:
		case root == "steps", root == "tasks":
			names = append(append(names, root+".name"), at.stepNames(prefix)...)
		default:
			names = append(names, frameNames(at.frame, root)...)
		}
	}
	if s.late != nil && s.late != s.frame {
		names = append(names, frameNames(s.late, root)...)
	}
	return names
}
