package plan

import (
	"encoding/json"
	"regexp"
	"slices"

	"oarlock.dev/oarlock/controller/internal/expr"
	"oarlock.dev/oarlock/controller/internal/spec"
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

// maxConstant keeps a long value from being copied for each of many tags. No name is this long.
const maxConstant = 1024

// constant expands the tags whose values are known before the workflow runs, and
// reports whether that left none.
func (v *validator) constant(f *frame, text string) (string, bool) {
	if !hasTag(text) {
		return text, true
	}
	known := expr.Map{}
	for _, tag := range expr.Tags(text) {
		value, ok := v.globals.values[tag.Body]
		if !ok && f != nil {
			value, ok = f.constants[tag.Body]
		}
		if !ok || len(value) > maxConstant || tag.Expression || tag.Partial {
			return text, false
		}
		known[tag.Body] = value
	}
	expanded, err := expr.Expand(text, expr.Env{Vars: known})
	return expanded, err == nil && !hasTag(expanded)
}

// early is for a field that Argo needs to know before the workflow runs. Tags with no
// known value stay in it, to be refused as they are, but an expression is given the
// benefit of the doubt, and then early returns false.
func (v *validator) early(f *frame, text string) (string, bool) {
	text, fixed := v.constant(f, text)
	return text, fixed || !slices.ContainsFunc(expr.Tags(text), func(t expr.Tag) bool { return t.Expression })
}

// templateTag matches the tags that are expanded as a template starts, before its steps do.
var templateTag = regexp.MustCompile(`\{\{\s*(=|inputs\.|workflow\.|pod\.|retries|lastRetry\.)[^{}]*\}\}`)

// withoutTags puts a letter in the place of each such tag, so that the rest of a name can be checked.
func withoutTags(name string) string {
	if !hasTag(name) {
		return name
	}
	return templateTag.ReplaceAllString(name, "x")
}
