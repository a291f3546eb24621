package plan

import (
	"encoding/json"

	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// frame is a template under validation, with all that decides which variables it sees.
// A nil frame is the workflow itself.
type frame struct {
	*Template
	// outer is the template that an inline one lies in, and depth the number of those.
	outer *frame
	depth int
	// constants are the inputs whose values are known already: the entrypoint's.
	constants expr.Map
	body      *body
}

func (f *frame) scope() Scope {
	if f == nil {
		return Scope{}
	}
	return f.Scope
}

func (f *frame) isDamaged() bool { return f != nil && f.damaged }

// body is the steps or tasks of a frame.
type body struct {
	// prefix is "steps" or "tasks".
	prefix string
	sites  []*site
	byName map[string]*site
	// computed is set if a tag decides some step's name.
	computed bool

	// current is the site being checked, or nil for the template's outputs.
	current *site
	// itemKeys are the keys that {{item.KEY}} may name, unless anyItemKey is set.
	itemKeys   map[string]bool
	anyItemKey bool
	// reads are checked together, once all are known.
	reads []taskRead
}

// taskRead is one task's use of another's variable.
type taskRead struct {
	by, of   *site
	variable string
	at       place
	// kind is that of the fault if by does not depend on of.
	kind Kind
}

func newBody(f *frame) *body {
	b := &body{prefix: "steps", byName: map[string]*site{}}
	add := func(call *spec.Step, at place) {
		s := &site{Step: call, at: at, position: len(b.sites)}
		b.sites = append(b.sites, s)
		b.computed = b.computed || hasTag(call.Name)
		if b.byName[call.Name] == nil {
			b.byName[call.Name] = s
		}
	}
	if dag := f.written.DAG; dag != nil {
		b.prefix = "tasks"
		at := f.at.field("dag.tasks")
		for i := range dag.Tasks {
			add(&dag.Tasks[i].Step, at.index(i))
		}
		return b
	}
	for i, group := range f.written.Steps {
		at := f.at.field("steps").index(i)
		for j := range group {
			add(&group[j], at.index(j))
		}
	}
	return b
}

// enter moves on to a site. As in Argo, later steps keep the item keys of earlier ones, and tasks do not.
func (b *body) enter(s *site) {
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
			var keys map[string]json.RawMessage
			_ = json.Unmarshal(item, &keys) // It was cut from valid JSON.
			if b.itemKeys == nil {
				b.itemKeys = map[string]bool{}
			}
			for key := range keys {
				b.itemKeys[key] = true
			}
		}
	}
}
