package plan

import (
	"encoding/json"

	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// frame is a template that is being validated, together with all that decides which variables its tags can read.
type frame struct {
	*Template
	globals *globals
	// outer is the frame that an inline template lies in, and depth counts the enclosing frames.
	outer *frame
	depth int
	// inputValues holds the inputs whose values are already known. It is nil for any template but the entrypoint.
	inputValues expr.Map
	// body is set for a steps or DAG template, once its callees have been found.
	body *body
}

// workflowFrame returns the frame of the fields outside the templates. They read only globals, so its template is empty.
func workflowFrame(g *globals) *frame {
	return &frame{Template: &Template{Template: &spec.Template{}, written: &spec.Template{}}, globals: g}
}

// callSite is a step or a task that is being validated.
type callSite struct {
	*spec.Step
	at fieldPath
	// position counts through all of the template's steps or tasks.
	position int
	// callee is the template that it calls. It is nil if that is missing, or known only at run time.
	callee *Template
}

// body holds the steps or tasks of a frame, which can read each other's variables.
type body struct {
	// prefix is "steps" or "tasks".
	prefix string
	calls  []*callSite
	byName map[string]*callSite
	// computed is set if a tag decides some step's name.
	computed bool

	// current is the call that is being checked. It is nil while the template's outputs are checked.
	current *callSite
	// itemKeys has the keys that {{item.KEY}} may name, unless anyItemKey is set.
	itemKeys   map[string]json.RawMessage
	anyItemKey bool
	// reads are collected while the tasks are checked, so that checkAncestry can check them together.
	reads []variableRead
}

// variableRead records that one step or task, by, reads a variable of another, of.
type variableRead struct {
	by, of   *callSite
	variable string
	at       fieldPath
	// kind is the kind of the fault if by does not depend on of.
	kind Kind
}

func newBody(t *Template) *body {
	b := &body{prefix: "steps", byName: map[string]*callSite{}}
	add := func(call *spec.Step, at fieldPath) {
		s := &callSite{Step: call, at: at, position: len(b.calls)}
		b.calls = append(b.calls, s)
		b.computed = b.computed || hasTag(call.Name)
		if b.byName[call.Name] == nil {
			b.byName[call.Name] = s
		}
	}
	if dag := t.written.DAG; dag != nil {
		b.prefix = "tasks"
		at := t.at.field("dag.tasks")
		for i := range dag.Tasks {
			add(&dag.Tasks[i].Step, at.index(i))
		}
		return b
	}
	for i, group := range t.written.Steps {
		at := t.at.field("steps").index(i)
		for j := range group {
			add(&group[j], at.index(j))
		}
	}
	return b
}

// enter makes s the current call, and works out which keys its {{item}} has. As in Argo, a step also has the item keys
// of the steps before it, and a task does not.
func (b *body) enter(s *callSite) {
	b.current = s
	if b.prefix == "tasks" {
		b.itemKeys, b.anyItemKey = nil, false
	}
	if s == nil {
		return
	}
	b.anyItemKey = b.anyItemKey || s.WithParam != ""
	for _, item := range s.WithItems {
		switch item[0] {
		case '[':
			b.anyItemKey = true
		case '{':
			_ = json.Unmarshal(item, &b.itemKeys) // This adds to the map. The item was cut from valid JSON.
		}
	}
}
