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

// Library looks up shared templates. It returns nil and true for one that does not
// exist, and false for one that has yet to be fetched.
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

// shelf holds the templates of one scope.
type shelf struct {
	*rawSpec
	// at is where the templates were written.
	at    place
	names []string
	// index finds the first template of each name.
	index map[string]int
	// values is what a shared one adds to Plan.sharedValues.
	values int
}

func newShelf(s *rawSpec, at place) *shelf {
	sh := &shelf{rawSpec: s, at: at, names: make([]string, len(s.Templates)), index: make(map[string]int, len(s.Templates))}
	for i, data := range s.Templates {
		var head struct {
			Name string `json:"name"`
		}
		// Decoding the whole template reports what is wrong with it.
		_ = kjson.UnmarshalCaseSensitivePreserveInts(data, &head)
		sh.names[i] = head.Name
		if _, taken := sh.index[head.Name]; !taken {
			sh.index[head.Name] = i
		}
	}
	return sh
}

// shelf returns the templates among which id should be, or else what lib has yet to fetch, or else an error.
func (p *Plan) shelf(id templateID, lib Library) (*shelf, []Ref, error) {
	scope := id.scope
	if sh := p.shelves[scope]; sh != nil {
		return sh, nil, nil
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
	// A templateRef takes nothing from the rest of the spec that could be at fault.
	at := place{source: scope, path: "spec"}
	s, _ := decode[rawSpec](shared.Spec, at, new(report))
	sh := newShelf(s, at.field("templates"))
	p.shelves[scope], sh.values = sh, values
	return sh, nil, nil
}
