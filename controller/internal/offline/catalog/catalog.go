// Package catalog lists what the workflows in some files are made of: their templates, steps and hooks, each with the
// place where it is written. From that it says which is to be run, what its steps' outputs must look like, and what a set
// of runs has reached.
//
// It reads only names and references, and passes over whatever it cannot read. Validation is the engine's.
package catalog

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/manifest"
)

// A Definition is a Workflow, a CronWorkflow or a shared template.
type Definition struct {
	manifest.Document
	Spec Spec
	// Index is its place among the documents that the catalog was made from.
	Index int

	generateName string
}

// Spec is the outline of a workflow's spec.
type Spec struct {
	Entrypoint          string
	Arguments           parameters
	WorkflowTemplateRef *spec.WorkflowTemplateRef
	Templates           []*Template
	hooks
	path string
}

type parameters struct{ Parameters []api.Parameter }

// hooks are those of a workflow, a step or a task.
type hooks struct {
	OnExit string
	Hooks  map[string]hook
}

type hook struct {
	Template    string
	TemplateRef *api.TemplateRef
}

// A Template is the outline of one. An inline one has no name.
type Template struct {
	Name, PodSpecPatch string
	Inputs, Outputs    parameters
	Steps              [][]*Step
	DAG                struct{ Tasks []*Step }

	in   *Definition
	path string
	// calls has its steps or tasks.
	calls []*Step
}

// A Step is the outline of a step or a task.
type Step struct {
	Name, Template, When, WithParam string
	WithItems, WithSequence         json.RawMessage
	TemplateRef                     *api.TemplateRef
	Inline                          *Template
	Arguments                       parameters
	hooks
	path    string
	written json.RawMessage
}

// UnmarshalJSON keeps the text of a loop, in which any field may read the item.
func (s *Step) UnmarshalJSON(data []byte) error {
	type fields Step
	if _ = json.Unmarshal(data, (*fields)(s)); s.WithParam != "" {
		s.written = slices.Clone(data)
	}
	return nil
}

// callee returns the name of the template that the step calls. It is empty for an inline one.
func (s *Step) callee() string {
	if s.TemplateRef != nil {
		return s.TemplateRef.Template
	}
	return s.Template
}

// A Catalog holds the definitions in some files.
type Catalog struct{ Definitions []*Definition }

// New passes over the documents of other kinds.
func New(docs []manifest.Document) *Catalog {
	c := &Catalog{}
	for i, doc := range docs {
		if doc.IsArgo() {
			c.Definitions = append(c.Definitions, define(doc, i))
		}
	}
	return c
}

func define(doc manifest.Document, index int) *Definition {
	var object struct {
		Metadata struct{ GenerateName string }
		Spec     struct {
			Spec
			WorkflowSpec Spec
		}
	}
	_ = json.Unmarshal(doc.JSON, &object)
	d := &Definition{Document: doc, Spec: object.Spec.Spec, Index: index, generateName: object.Metadata.GenerateName}
	d.Spec.path = "spec"
	if doc.Kind == api.KindCronWorkflow {
		d.Spec = object.Spec.WorkflowSpec
		d.Spec.path = "spec.workflowSpec"
	}
	for i, t := range d.Spec.Templates {
		t.place(d, fmt.Sprintf("%s.templates[%d]", d.Spec.path, i))
	}
	d.Spec.Templates = slices.DeleteFunc(d.Spec.Templates, func(t *Template) bool { return t == nil })
	return d
}

// place notes where a template and all within it are written. t may be nil.
func (t *Template) place(in *Definition, path string) {
	if t == nil {
		return
	}
	t.in, t.path = in, path
	add := func(s *Step, path string) {
		if s != nil {
			s.path, t.calls = path, append(t.calls, s)
			s.Inline.place(in, path+".inline")
		}
	}
	for i, group := range t.Steps {
		for j, s := range group {
			add(s, fmt.Sprintf("%s.steps[%d][%d]", path, i, j))
		}
	}
	for i, s := range t.DAG.Tasks {
		add(s, fmt.Sprintf("%s.dag.tasks[%d]", path, i))
	}
}

// templates yields every template of a definition, inline ones too.
func (d *Definition) templates() iter.Seq[*Template] {
	return func(yield func(*Template) bool) {
		for queue := slices.Clone(d.Spec.Templates); len(queue) > 0 && yield(queue[0]); queue = queue[1:] {
			for _, s := range queue[0].calls {
				if s.Inline != nil {
					queue = append(queue, s.Inline)
				}
			}
		}
	}
}

// Template returns the definition's own template of that name, or nil. d may be nil.
func (d *Definition) Template(name string) *Template {
	if d != nil {
		if i := slices.IndexFunc(d.Spec.Templates, func(t *Template) bool { return t.Name == name }); i >= 0 {
			return d.Spec.Templates[i]
		}
	}
	return nil
}

// Ref returns how others refer to the definition. It is zero unless that is a shared template.
func (d *Definition) Ref() plan.Ref {
	if d.Kind == api.KindWorkflow || d.Kind == api.KindCronWorkflow {
		return plan.Ref{}
	}
	return plan.Ref{Name: d.Name, Cluster: d.Kind == api.KindClusterWorkflowTemplate}
}

// Refs returns the shared templates that the definition refers to.
func (d *Definition) Refs() (refs []plan.Ref) {
	note := func(own *api.TemplateRef, h hooks) {
		all := []*api.TemplateRef{own}
		for _, name := range slices.Sorted(maps.Keys(h.Hooks)) {
			all = append(all, h.Hooks[name].TemplateRef)
		}
		for _, ref := range all {
			if ref != nil {
				refs = append(refs, plan.Ref{Name: ref.Name, Cluster: ref.ClusterScope})
			}
		}
	}
	if base := d.Spec.WorkflowTemplateRef; base != nil {
		refs = append(refs, plan.Ref{Name: base.Name, Cluster: base.ClusterScope})
	}
	note(nil, d.Spec.hooks)
	for t := range d.templates() {
		for _, s := range t.calls {
			note(s.TemplateRef, s.hooks)
		}
	}
	return refs
}

// Shared returns the last definition of a shared template, which is the one that counts, or nil.
func (c *Catalog) Shared(ref plan.Ref) *Definition {
	for _, d := range slices.Backward(c.Definitions) {
		if ref.Name != "" && d.Ref() == ref {
			return d
		}
	}
	return nil
}

// Base returns the definition whose templates a definition runs: that of its workflowTemplateRef, or else itself.
func (c *Catalog) Base(d *Definition) *Definition {
	if ref := d.Spec.WorkflowTemplateRef; ref != nil {
		if base := c.Shared(plan.Ref{Name: ref.Name, Cluster: ref.ClusterScope}); base != nil {
			return base
		}
	}
	return d
}
