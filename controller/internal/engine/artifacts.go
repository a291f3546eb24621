package engine

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

const (
	inputArtifactPrefix  = "inputs.artifacts."
	outputArtifactPrefix = "outputs.artifacts."
)

// errNoArtifact says that a reference names nothing, which is no fault in an optional artifact.
var errNoArtifact = errors.New("unable to resolve")

// bindArtifacts gives each of the template's input artifacts its place. The parameters are bound already.
func (p *pass) bindArtifacts(f *frame) error {
	declared := f.call.template.Inputs.Artifacts
	f.artifacts = make([]storage.Artifact, len(declared))
	for i := range declared {
		var err error
		if f.artifacts[i], err = p.newScope(f).bindArtifact(declared[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *scope) bindArtifact(declared storage.Artifact) (storage.Artifact, error) {
	name := inputArtifactPrefix + declared.Name
	input, err := expr.ExpandTree(declared, s.env(name))
	if err != nil {
		return input, fmt.Errorf("%s: %w", name, err)
	}
	caller := s.at(s.frame.in, s.frame.call)
	arguments := caller.call.step.Arguments.Artifacts
	i := slices.IndexFunc(arguments, func(a storage.Artifact) bool {
		given, _ := expr.Expand(a.Name, caller.env("arguments")) // One that fails names no input.
		return given == declared.Name
	})
	if i < 0 {
		if !input.Optional && !input.Given() {
			return input, fmt.Errorf("%s was not supplied", name)
		}
		return input, nil
	}
	bound, err := caller.artifact(arguments[i])
	optional := input.Optional || arguments[i].Optional || bound.Optional
	switch {
	case errors.Is(err, errNoArtifact) && (input.Optional || optional && input.Given()):
		return input, nil
	case errors.Is(err, errNoArtifact) && optional:
		return input, fmt.Errorf("%s was not supplied", name)
	case err != nil:
		return input, fmt.Errorf("%s: %w", name, err)
	case !bound.Given() && !input.Optional:
		return input, fmt.Errorf("%s missing location information", name)
	}
	bound.Name, bound.Path, bound.Mode, bound.RecurseMode, bound.Optional = input.Name, input.Path, input.Mode, input.RecurseMode, optional
	return bound, nil
}

// artifact expands an argument, or an output of a Steps or DAG template, and follows its reference if it has one.
func (s *scope) artifact(written storage.Artifact) (storage.Artifact, error) {
	from, expression := written.From, written.FromExpression
	written.From, written.FromExpression = "", ""
	own, err := requireTree(s, written, written.Name)
	if err != nil || from+expression == "" {
		return own, err
	}
	source, err := s.follow(from, expression, own.Name)
	if err != nil {
		return own, err
	}
	found := *source
	found.Name, found.GlobalName, found.SubPath = own.Name, own.GlobalName, ""
	if own.SubPath != "" && found.Given() {
		found.Location, err = found.At(path.Join(found.Key(), own.SubPath))
	}
	return found, err
}

// follow evaluates a reference with artifacts in view. There an artifact's variable stands for its own name.
func (s *scope) follow(from, expression, field string) (*storage.Artifact, error) {
	s.named = map[string]*storage.Artifact{}
	defer func() { s.named = nil }()
	name, err := expr.Expand(cmp.Or(expression, from), s.env(field))
	if err == nil && expression != "" {
		var value any
		value, err = expr.Eval(name, s.env(field))
		if text, ok := value.(string); ok {
			name = text
		}
	}
	if _, missing := errors.AsType[*expr.MissingError](err); err != nil && !missing {
		return nil, err
	}
	// The braces may be missing, or have been spared for a tag inside them.
	name = strings.Trim(name, "{} \n")
	if s.Lookup(name); s.named[name] == nil {
		return nil, fmt.Errorf("%w: %q", errNoArtifact, excerpt(name))
	}
	return s.named[name], nil
}

// artifactValue looks up the variable of one of these artifacts, which only a reference can see.
func (s *scope) artifactValue(variable string, artifacts []storage.Artifact, name string) (string, bool) {
	a := storage.Find(artifacts, name)
	if a == nil || s.named == nil {
		return "", false
	}
	s.named[variable] = a
	return variable, true
}

// artifactPath looks up NAME.path among the artifacts that a template declares.
func (s *scope) artifactPath(variable string, artifacts []storage.Artifact, name string) (string, bool) {
	name, isPath := strings.CutSuffix(name, ".path")
	a := storage.Find(artifacts, name)
	if !isPath || a == nil || a.Path == "" {
		return "", false
	}
	return s.derive(s.frame, variable, a.Path, func() (string, error) { return expr.Expand(a.Path, s.env("pod")) }), true
}

func artifactsOf(outputs *api.Outputs) []storage.Artifact {
	if outputs == nil {
		return nil
	}
	return outputs.Artifacts
}

func artifactNames(stem string, artifacts []storage.Artifact, suffix string) []string {
	names := make([]string, len(artifacts))
	for i := range artifacts {
		names[i] = stem + artifacts[i].Name + suffix
	}
	return names
}

// bodyArtifacts returns the output artifacts of a Steps or DAG template. One whose step did not run is left out.
func (s *scope) bodyArtifacts() (artifacts []storage.Artifact, err error) {
	for _, written := range s.frame.call.template.Outputs.Artifacts {
		switch a, err := s.artifact(written); {
		case err == nil:
			artifacts = append(artifacts, a)
		case !errors.Is(err, errNoArtifact) || !written.Optional && !s.Absent(strings.Trim(written.From, "{} ")):
			return nil, fmt.Errorf("%s%s: %w", outputArtifactPrefix, written.Name, err)
		}
	}
	return artifacts, nil
}

// exportArtifacts copies a node's artifacts that have a globalName to the workflow's.
func (p *pass) exportArtifacts(n *api.Node) {
	for _, a := range n.Outputs.Artifacts {
		if a.GlobalName == "" {
			continue
		}
		a.Name, a.GlobalName, a.Path = a.GlobalName, "", ""
		outputs := *cmp.Or(p.wf.Status.Outputs, &api.Outputs{})
		outputs.Artifacts = slices.Clone(outputs.Artifacts)
		if old := storage.Find(outputs.Artifacts, a.Name); old != nil {
			*old = a
		} else {
			outputs.Artifacts = append(outputs.Artifacts, a)
		}
		p.wf.Status.Outputs, p.out.Changed = &outputs, true
	}
}
