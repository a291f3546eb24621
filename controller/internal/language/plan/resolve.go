package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// templateID names a template that is not inline.
type templateID struct {
	scope Scope
	name  string
}

// key is the template's key in status.storedTemplates.
func (id templateID) key() string { return id.scope.prefix() + "/" + id.name }

// Resolve returns the template that a call in scope names, once the tags in its
// template and templateRef are expanded. It returns a Template, or else the shared
// template that lib has yet to fetch, or else an error, which is permanent.
func (p *Plan) Resolve(scope Scope, call *spec.Step, lib Library) (t *Template, missing []Ref, err error) {
	if call.Inline != nil {
		t = p.inlineTemplate(scope, call.Inline)
	} else if t, missing, err = p.find(scope, call, place{}, lib); t == nil {
		return nil, missing, err
	}
	if faults := t.faults.Errors(); len(faults) > 0 {
		return nil, nil, faults
	}
	return t, nil, nil
}

// find is Resolve for a template that may have faults. An inline one is taken to lie at inline.
func (p *Plan) find(scope Scope, call *spec.Step, inline place, lib Library) (*Template, []Ref, error) {
	if call.Inline != nil {
		return p.newTemplate(call.Inline, scope, inline, p.newReport(), false), nil, nil
	}
	id := templateID{scope, call.Template}
	if ref := call.TemplateRef; ref != nil {
		if ref.Name == "" {
			return nil, nil, fmt.Errorf("templateRef to template '%s': resource name is required", clip(ref.Template))
		}
		id = templateID{Ref{Cluster: ref.ClusterScope, Name: ref.Name}, ref.Template}
	}
	if t := p.resolved[id]; t != nil {
		return t, nil, nil
	}
	// Validation reports this, but does not see a template that is chosen at run time, nor an edit of a running workflow.
	if p.inherited > maxInherited {
		return nil, nil, errOverInherited
	}
	t, missing, err := p.load(id, lib)
	if t != nil {
		p.resolved[id] = t
	}
	return t, missing, err
}

func (p *Plan) load(id templateID, lib Library) (*Template, []Ref, error) {
	isShared := id.scope != Scope{}
	if isShared {
		if data, ok := p.stored[id.key()]; ok {
			at := place{path: "status.storedTemplates"}.key(id.key())
			if _, err := p.countShared(data); err != nil {
				return nil, nil, fmt.Errorf("%s: %w", at, err)
			}
			return p.decodeTemplate(data, id.scope, at), nil, nil
		}
	}
	sh, missing, err := p.shelf(id, lib)
	if sh == nil {
		return nil, missing, err
	}
	i, ok := sh.index[id.name]
	if !ok {
		return nil, nil, &notFoundError{id, sh}
	}
	data := sh.Templates[i]
	if isShared && sh.PodMetadata != nil {
		// A shared template's podMetadata travels with its templates.
		podMetadata := encode(sh.PodMetadata)
		p.inherited += len(podMetadata)
		data = encode(merge(parseObject(data), object{"metadata": parseObject(podMetadata)}, templateType))
	}
	t := p.decodeTemplate(data, id.scope, sh.at.index(i))
	if isShared {
		p.freeze(id, data)
		p.warnings = append(p.warnings, t.faults.tolerated()...)
	}
	return t, nil, nil
}

// freeze keeps a shared template as it is now. Its inline templates get entries of
// their own only because Argo Server looks for them there.
func (p *Plan) freeze(id templateID, data json.RawMessage) {
	if p.unsaved.frozen == nil {
		p.unsaved.frozen = map[string]json.RawMessage{}
	}
	data = readableTemplate(data)
	p.unsaved.frozen[id.key()] = data
	for name, inline := range inlineTemplates(data) {
		p.unsaved.frozen[templateID{id.scope, "inline/" + name}.key()] = inline
	}
}

// inlineTemplates returns the inline templates of a template's steps or tasks, by their names. They stay as they
// were written, since the CRDs of Argo 3 require some fields that our types would leave out.
func inlineTemplates(data json.RawMessage) map[string]json.RawMessage {
	type call struct {
		Name   string
		Inline *json.RawMessage
	}
	var t struct {
		Steps [][]call
		DAG   struct{ Tasks []call }
	}
	_ = json.Unmarshal(data, &t) // Decoding the whole template reports what is wrong with it.
	found := map[string]json.RawMessage{}
	for _, c := range append(slices.Concat(t.Steps...), t.DAG.Tasks...) {
		if c.Inline != nil {
			found[c.Name] = *c.Inline
		}
	}
	return found
}

func (p *Plan) decodeTemplate(data json.RawMessage, scope Scope, at place) *Template {
	r := p.newReport()
	body, damaged := decode[spec.Template](data, at, r)
	return p.newTemplate(body, scope, at, r, damaged)
}

var templateType = reflect.TypeFor[spec.Template]()

// withDefaults lays a template over templateDefaults. The workflow's own defaults apply
// to every template, wherever it was written, and never change its type.
func (p *Plan) withDefaults(t *spec.Template) *spec.Template {
	if p.templateDefaults == nil {
		return t
	}
	own, defaults := parseObject(encode(t)), maps.Clone(p.templateDefaults)
	for _, body := range bodyFields {
		if own[body] == nil {
			delete(defaults, body)
		}
	}
	delete(defaults, "name")
	if p.Spec.PodMetadata != nil && defaults["metadata"] != nil {
		podMetadata := object{"metadata": parseObject(encode(p.Spec.PodMetadata))}
		defaults = merge(podMetadata, defaults, templateType)
	}
	p.inherited += len(encode(defaults))
	merged, _ := decode[spec.Template](encode(merge(own, defaults, templateType)), place{}, new(report))
	if merged.Steps == nil {
		merged.Steps = t.Steps // An empty list does not survive encoding.
	}
	return merged
}

// notFoundError is a call that names no template.
type notFoundError struct {
	id templateID
	// shelf is nil if the whole shared template is missing.
	shelf *shelf
}

func (e *notFoundError) Error() string {
	name, resource := clip(e.id.name), clip(e.id.scope.Name)
	if e.shelf == nil {
		return fmt.Sprintf("template reference %s.%s not found: there is no %s", resource, name, clip(e.id.scope.String()))
	}
	meant := hint(name, slices.Values(e.shelf.names))
	if e.id.scope == (Scope{}) {
		return fmt.Sprintf("template name '%s' undefined%s", name, meant)
	}
	return fmt.Sprintf("template reference %s.%s not found%s", resource, name, meant)
}

// inlineTemplate makes a step's own template ready on first use, so that a loop takes its defaults only once.
func (p *Plan) inlineTemplate(scope Scope, written *spec.Template) *Template {
	if p.inlined == nil {
		p.inlined = map[*spec.Template]*Template{}
	}
	if p.inlined[written] == nil {
		p.inlined[written] = p.newTemplate(written, scope, place{path: "inline"}, p.newReport(), false)
	}
	return p.inlined[written]
}

// Inline returns the template that the step or task of that name holds itself, or nil.
func (p *Plan) Inline(enclosing *Template, name string) *Template {
	if enclosing.inline == nil {
		enclosing.inline = map[string]*spec.Template{}
		for step := range calls(enclosing.Template) {
			if step.Inline != nil {
				enclosing.inline[step.Name] = step.Inline
			}
		}
	}
	if written := enclosing.inline[name]; written != nil {
		return p.inlineTemplate(enclosing.Scope, written)
	}
	return nil
}
