package plan

import (
	"iter"
	"strings"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Template is a template that is ready to run. It is read-only.
type Template struct {
	// Template has the workflow's templateDefaults applied.
	*spec.Template
	// Scope is where the calls in its body are looked up.
	Scope Scope
	// Graph is set for a DAG, unless tags decide its shape: NewGraph then makes it
	// from the expanded tasks.
	Graph *Graph

	// written is the template without defaults, and at is where it lies.
	written *spec.Template
	at      place
	// faults are those that no run can get past; validation finds more.
	faults Faults
	// damaged says that decoding lost a part of it, so that an absence proves nothing.
	damaged bool

	// These are worked out on first use, so that many calls of one template do not repeat the work.
	results   *resultUse
	signature *signature
	inline    map[string]*spec.Template
}

// signature is what a template's callers need to know of its parameters.
type signature struct {
	inputs, outputs map[string]bool
	// required are the inputs that were written without a value.
	required []string
	// These are the same for artifacts. outputArtifacts has anyName if a tag decides one.
	inputArtifacts, outputArtifacts map[string]bool
	requiredArtifacts               []string
	// anyOutput is set if a tag decides an output's name.
	anyOutput bool
	// computesOutput is set if an output's expression may fail.
	computesOutput bool
}

func (t *Template) parameters() *signature {
	if t.signature != nil {
		return t.signature
	}
	s := &signature{inputs: map[string]bool{}, outputs: map[string]bool{}, computesOutput: computesOutput(t.Template)}
	for _, param := range t.Outputs.Parameters {
		s.outputs[param.Name] = true
		s.anyOutput = s.anyOutput || hasTag(param.Name)
	}
	optional := map[string]bool{}
	for i := range t.Inputs.Parameters {
		param := &t.Inputs.Parameters[i]
		s.inputs[param.Name] = true
		optional[param.Name] = param.Value != nil || param.Default != nil || readsConfigMap(param)
	}
	for _, param := range t.written.Inputs.Parameters {
		if !optional[param.Name] {
			optional[param.Name] = true // A repeated name is listed once.
			s.required = append(s.required, param.Name)
		}
	}
	s.addArtifacts(t)
	t.signature = s
	return s
}

// anyName stands among names for one that a tag decides.
const anyName = "{{"

func (s *signature) addArtifacts(t *Template) {
	if len(t.Inputs.Artifacts)+len(t.Outputs.Artifacts) == 0 {
		return
	}
	s.inputArtifacts, s.outputArtifacts = map[string]bool{}, map[string]bool{}
	for i := range t.Inputs.Artifacts {
		a := &t.Inputs.Artifacts[i]
		if !a.Optional && !a.Given() && !s.inputArtifacts[a.Name] {
			s.requiredArtifacts = append(s.requiredArtifacts, a.Name)
		}
		s.inputArtifacts[a.Name] = true
	}
	for i := range t.Outputs.Artifacts {
		name := t.Outputs.Artifacts[i].Name
		if s.outputArtifacts[name] = true; hasTag(name) {
			s.outputArtifacts[anyName] = true
		}
	}
}

// bodyFields are the fields of which a template has exactly one.
var bodyFields = []string{"container", "containerSet", "steps", "script", "dag", "suspend", "resource", "data", "http", "plugin"}

func (p *Plan) newTemplate(written *spec.Template, scope Scope, at place, r *report, damaged bool) *Template {
	t := &Template{Template: templateWithLockLists(p.withDefaults(written)), Scope: scope, written: written, at: at, damaged: damaged}
	bodies := count(t.Container != nil, t.ContainerSet != nil, t.Steps != nil, t.Script != nil, t.DAG != nil, t.Suspend != nil,
		t.Resource != nil, t.Data != nil, t.HTTP != nil, t.Plugin != nil)
	switch {
	case bodies == 0 && !damaged:
		r.add(Invalid, at, "template type unspecified. choose one of: %s", strings.Join(bodyFields, ", "))
	case bodies > 1:
		r.add(Invalid, at, "multiple template types specified. choose one of: %s", strings.Join(bodyFields, ", "))
	}
	if t.DAG != nil && hasFixedShape(t.DAG) {
		t.Graph = buildGraph(t.DAG, at.field("dag.tasks"), r)
	}
	t.faults = r.faults
	return t
}

// calls yields a template's steps or tasks.
func calls(t *spec.Template) iter.Seq[*spec.Step] {
	return func(yield func(*spec.Step) bool) {
		for _, group := range t.Steps {
			for i := range group {
				if !yield(&group[i]) {
					return
				}
			}
		}
		if t.DAG == nil {
			return
		}
		for i := range t.DAG.Tasks {
			if !yield(&t.DAG.Tasks[i].Step) {
				return
			}
		}
	}
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}
