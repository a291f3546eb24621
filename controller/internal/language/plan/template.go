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

	// written is the template as its author wrote it, without defaults, and at is where it lies.
	written *spec.Template
	at      fieldPath
	// faults were found while the template was decoded, and keep it from running. Validation finds more.
	faults Faults
	// damaged says that decoding lost a part of the template. A field that seems to be missing may then have been
	// written, so checks do not complain of it.
	damaged bool

	// These are worked out on first use, so that many calls of one template do not repeat the work.
	results map[string]bool
	sig     *signature
	inline  map[string]*spec.Template
}

// signature is what a template's callers need to know of its inputs and outputs.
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

func (t *Template) signature() *signature {
	if t.sig != nil {
		return t.sig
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
	t.sig = s
	return s
}

// anyName is put in a set of names to say that a tag decides one of them.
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
		s.outputArtifacts[name] = true
		if hasTag(name) {
			s.outputArtifacts[anyName] = true
		}
	}
}

// complete applies templateDefaults to t.written, and builds its graph. r holds the faults that decoding it found.
func (p *Plan) complete(t *Template, r *faultList) *Template {
	t.Template = templateWithLockLists(p.withDefaults(t.written))
	switch types := t.CountTypes(); {
	case types == 0 && !t.damaged:
		r.add(Invalid, t.at, "template type unspecified. choose one of: %s", strings.Join(spec.TemplateTypes, ", "))
	case types > 1:
		r.add(Invalid, t.at, "multiple template types specified. choose one of: %s", strings.Join(spec.TemplateTypes, ", "))
	}
	if t.DAG != nil && hasFixedShape(t.DAG) {
		t.Graph = buildGraph(t.DAG, t.at.field("dag.tasks"), r)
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
