package plan

import (
	"encoding/json"
	"fmt"
	"strings"

	kjson "sigs.k8s.io/json"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Ref names a WorkflowTemplate in the workflow's namespace, or a ClusterWorkflowTemplate.
type Ref struct {
	Cluster bool
	Name    string
}

func (r Ref) String() string {
	if r.Cluster {
		return "ClusterWorkflowTemplate " + r.Name
	}
	return "WorkflowTemplate " + r.Name
}

// prefix starts the keys of the Ref's templates in status.storedTemplates.
func (r Ref) prefix() string {
	if r.Cluster {
		return "cluster/" + r.Name
	}
	return "namespaced/" + r.Name
}

func compareRefs(a, b Ref) int { return strings.Compare(a.prefix(), b.prefix()) }

// Library looks up shared templates. It returns known as false for one that has yet to be fetched, and a nil template
// with known as true for one that does not exist.
type Library func(Ref) (t *api.WorkflowTemplate, known bool)

// Scope is where a plain template name is looked up. Zero is the workflow itself.
type Scope = Ref

// ScopeName returns the templateScope of the nodes whose calls lie in scope.
func (p *Plan) ScopeName(scope Scope) string {
	switch {
	case scope != Scope{}:
		return scope.prefix()
	case p.Spec.WorkflowTemplateRef != nil:
		return "local/"
	}
	return "local/" + p.name
}

// ParseScope undoes ScopeName.
func ParseScope(text string) Scope {
	kind, name, _ := strings.Cut(text, "/")
	if kind != "namespaced" && kind != "cluster" {
		return Scope{}
	}
	return Scope{Cluster: kind == "cluster", Name: name}
}

// rawSpec is a spec whose templates are not decoded yet, since a workflow answers
// only for those that it can reach.
type rawSpec struct {
	spec.Workflow
	Templates []json.RawMessage `json:"templates"`
}

// templateSet holds the templates of one scope: those of the workflow, or those of one shared template.
type templateSet struct {
	*rawSpec
	// at is where the templates were written.
	at    fieldPath
	names []string
	// index finds the first template of each name.
	index map[string]int
	// values is what this set adds to Plan.sharedValues.
	values int
}

func newTemplateSet(s *rawSpec, at fieldPath) *templateSet {
	set := &templateSet{rawSpec: s, at: at, names: make([]string, len(s.Templates)), index: make(map[string]int, len(s.Templates))}
	for i, data := range s.Templates {
		var head struct {
			Name string `json:"name"`
		}
		// Decoding the whole template reports what is wrong with it.
		_ = kjson.UnmarshalCaseSensitivePreserveInts(data, &head)
		set.names[i] = head.Name
		if _, taken := set.index[head.Name]; !taken {
			set.index[head.Name] = i
		}
	}
	return set
}

// templateSet returns one of three things: the set in which id should be, the shared template that lib has yet to
// fetch, or an error.
func (p *Plan) templateSet(id templateID, lib Library) (*templateSet, []Ref, error) {
	scope := id.scope
	if set := p.templateSets[scope]; set != nil {
		return set, nil, nil
	}
	shared, known := lib(scope)
	switch {
	case !known:
		return nil, []Ref{scope}, nil
	case shared == nil:
		return nil, nil, &notFoundError{id: id}
	}
	values, err := p.countShared(shared.Spec)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", scope, err)
	}
	// A templateRef uses only the templates, so faults in the rest of the spec are dropped.
	at := fieldPath{source: scope, path: "spec"}
	s, _ := decode[rawSpec](shared.Spec, at, new(faultList))
	set := newTemplateSet(s, at.field("templates"))
	p.templateSets[scope], set.values = set, values
	return set, nil, nil
}

// ForgetShared drops the shared templates that the Plan has read, except for the templates in them that it has frozen.
// A template that is first called later is then read as it is at that time, just as a new Plan would read it.
func (p *Plan) ForgetShared() {
	for scope, set := range p.templateSets {
		if scope != (Scope{}) {
			p.sharedValues -= set.values
			delete(p.templateSets, scope)
		}
	}
}
