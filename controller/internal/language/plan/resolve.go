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

// Resolve looks up the template that a call in scope names. The tags in the call's template and templateRef must be
// expanded. It returns one of three things: the Template, the shared template that lib has yet to fetch, or an error,
// which is permanent.
func (p *Plan) Resolve(scope Scope, call *spec.Step, lib Library) (t *Template, missing []Ref, err error) {
	if call.Inline != nil {
		t = p.inlineTemplate(scope, call.Inline)
	} else {
		t, missing, err = p.find(scope, call, fieldPath{}, lib)
	}
	if t == nil {
		return nil, missing, err
	}
	if faults := t.faults.Errors(); len(faults) > 0 {
		return nil, nil, faults
	}
	return t, nil, nil
}

// find is Resolve, but also returns a template that has faults. inline is the path to use for an inline template.
func (p *Plan) find(scope Scope, call *spec.Step, inline fieldPath, lib Library) (*Template, []Ref, error) {
	if call.Inline != nil {
		return p.complete(&Template{written: call.Inline, Scope: scope, at: inline}, p.newFaultList()), nil, nil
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
	// Validation checks this limit too. But it does not see a template that is chosen at run time, or an edit of a
	// running workflow.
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
			at := newPath("status.storedTemplates").key(id.key())
			if _, err := p.countShared(data); err != nil {
				return nil, nil, fmt.Errorf("%s: %w", at, err)
			}
			return p.decodeTemplate(data, id.scope, at), nil, nil
		}
	}
	set, missing, err := p.templateSet(id, lib)
	if set == nil {
		return nil, missing, err
	}
	i, ok := set.index[id.name]
	if !ok {
		return nil, nil, &notFoundError{id, set}
	}
	data := set.Templates[i]
	if isShared && set.PodMetadata != nil {
		// A shared template's podMetadata applies to its templates wherever they are called from.
		podMetadata := encode(set.PodMetadata)
		p.inherited += len(podMetadata)
		data = encode(merge(parseObject(data), object{"metadata": parseObject(podMetadata)}, templateType))
	}
	t := p.decodeTemplate(data, id.scope, set.at.index(i))
	if isShared {
		p.freeze(id, data)
		p.warnings = append(p.warnings, t.faults.tolerated()...)
	}
	return t, nil, nil
}

// freeze notes a copy of a shared template, for TakeEdits. Its inline templates get entries of their own only
// because Argo Server looks for them there.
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

func (p *Plan) decodeTemplate(data json.RawMessage, scope Scope, at fieldPath) *Template {
	r := p.newFaultList()
	written, damaged := decode[spec.Template](data, at, r)
	return p.complete(&Template{written: written, Scope: scope, at: at, damaged: damaged}, r)
}

var templateType = reflect.TypeFor[spec.Template]()

// withDefaults merges a template over templateDefaults. The workflow's own defaults apply to every template, wherever
// it was written. They never change its type.
func (p *Plan) withDefaults(t *spec.Template) *spec.Template {
	if p.templateDefaults == nil {
		return t
	}
	own, defaults := parseObject(encode(t)), maps.Clone(p.templateDefaults)
	for _, field := range spec.TemplateTypes {
		if own[field] == nil {
			delete(defaults, field)
		}
	}
	delete(defaults, "name")
	if p.Spec.PodMetadata != nil && defaults["metadata"] != nil {
		podMetadata := object{"metadata": parseObject(encode(p.Spec.PodMetadata))}
		defaults = merge(podMetadata, defaults, templateType)
	}
	p.inherited += len(encode(defaults))
	merged, _ := decode[spec.Template](encode(merge(own, defaults, templateType)), fieldPath{}, new(faultList))
	if merged.Steps == nil {
		merged.Steps = t.Steps // An empty list does not survive encoding.
	}
	return merged
}

// notFoundError is a call that names no template.
type notFoundError struct {
	id templateID
	// templateSet is nil if the whole shared template is missing.
	templateSet *templateSet
}

func (e *notFoundError) Error() string {
	name, resource := clip(e.id.name), clip(e.id.scope.Name)
	if e.templateSet == nil {
		return fmt.Sprintf("template reference %s.%s not found: there is no %s", resource, name, clip(e.id.scope.String()))
	}
	meant := hint(name, slices.Values(e.templateSet.names))
	if e.id.scope == (Scope{}) {
		return fmt.Sprintf("template name '%s' undefined%s", name, meant)
	}
	return fmt.Sprintf("template reference %s.%s not found%s", resource, name, meant)
}

// inlineTemplate prepares an inline template on first use and keeps it, so that a loop merges its defaults only once.
func (p *Plan) inlineTemplate(scope Scope, written *spec.Template) *Template {
	if p.inlined[written] == nil {
		p.inlined[written] = p.complete(&Template{written: written, Scope: scope, at: newPath("inline")}, p.newFaultList())
	}
	return p.inlined[written]
}

// Inline returns the inline template of the step or task with that name, or nil.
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
