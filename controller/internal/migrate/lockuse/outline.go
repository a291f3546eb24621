package lockuse

import (
	"encoding/json"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// An outline is the parts of a workflow's spec that name locks or lead to some.
type outline struct {
	// locks has those of the whole spec, with its templates.
	locks []permit.Written

	Arguments struct {
		Parameters []api.Parameter `json:"parameters"`
	} `json:"arguments"`
	WorkflowTemplateRef *spec.WorkflowTemplateRef `json:"workflowTemplateRef"`
	Hooks               map[string]call           `json:"hooks"`
	TemplateDefaults    template                  `json:"templateDefaults"`
	Templates           []template                `json:"templates"`
}

// outlineOf takes what can be read of a spec. The rest fails the workflow, which is then granted nothing.
func outlineOf(text json.RawMessage) *outline {
	o := &outline{locks: permit.WrittenIn(text)}
	_ = json.Unmarshal(text, o)
	return o
}

// calls returns every call that the spec makes.
func (o *outline) calls() []call {
	calls := appendCalls(nil, call{Hooks: o.Hooks})
	calls = append(calls, o.TemplateDefaults.calls...)
	for _, t := range o.Templates {
		calls = append(calls, t.calls...)
	}
	return calls
}

// A template has its own locks and calls, and those of the templates that are inline in it.
type template struct {
	name  string
	locks []permit.Written
	calls []call
}

// UnmarshalJSON never fails, so that one bad template does not hide the others.
func (t *template) UnmarshalJSON(text []byte) error {
	var b body
	_ = json.Unmarshal(text, &b)
	*t = template{name: b.Name, locks: permit.WrittenIn(text), calls: b.appendCalls(nil)}
	return nil
}

// A body is a template as it is written.
type body struct {
	Name  string   `json:"name"`
	Steps [][]call `json:"steps"`
	DAG   struct {
		Tasks []call `json:"tasks"`
	} `json:"dag"`
}

// A call is a step, a task or a hook.
type call struct {
	Template    string           `json:"template"`
	TemplateRef *api.TemplateRef `json:"templateRef"`
	OnExit      string           `json:"onExit"`
	Inline      *body            `json:"inline"`
	Hooks       map[string]call  `json:"hooks"`
}

func (b *body) appendCalls(calls []call) []call {
	for _, group := range append(b.Steps, b.DAG.Tasks) {
		for _, c := range group {
			calls = appendCalls(calls, c)
		}
	}
	return calls
}

// appendCalls adds c and every call within it.
func appendCalls(calls []call, c call) []call {
	calls = append(calls, c)
	for _, name := range slices.Sorted(maps.Keys(c.Hooks)) {
		calls = appendCalls(calls, c.Hooks[name])
	}
	if c.Inline != nil {
		calls = c.Inline.appendCalls(calls)
	}
	return calls
}

// refers reports whether the spec names any WorkflowTemplate or ClusterWorkflowTemplate.
func (o *outline) refers() bool {
	return o.WorkflowTemplateRef != nil || slices.ContainsFunc(o.calls(), func(c call) bool { return c.TemplateRef != nil })
}
