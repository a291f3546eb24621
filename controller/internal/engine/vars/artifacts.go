package vars

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// errNoArtifact says that a reference names nothing, which is no fault in an optional artifact.
var errNoArtifact = errors.New("unable to resolve")

// bindArtifact gives one input artifact of the scope's template its location. The parameters are bound already.
func (s *Scope) bindArtifact(declared storage.Artifact) (storage.Artifact, error) {
	name := inputArtifactPrefix + declared.Name
	input, err := expr.ExpandTree(declared, s.Env(name))
	if err != nil {
		return input, fmt.Errorf("%s: %w", name, err)
	}
	caller := s.at(s.frame.In, s.frame.Call)
	arguments := caller.call.Step.Arguments.Artifacts
	i := slices.IndexFunc(arguments, func(a storage.Artifact) bool {
		given, _ := expr.Expand(a.Name, caller.Env("arguments")) // One that fails names no input.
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
func (s *Scope) artifact(written storage.Artifact) (storage.Artifact, error) {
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
func (s *Scope) follow(from, expression, field string) (*storage.Artifact, error) {
	s = new(*s)
	s.artifacts = map[string]*storage.Artifact{}
	name, err := expr.Expand(cmp.Or(expression, from), s.Env(field))
	if err == nil && expression != "" {
		var value any
		value, err = expr.Eval(name, s.Env(field))
		if text, ok := value.(string); ok {
			name = text
		}
	}
	if _, missing := errors.AsType[*expr.MissingError](err); err != nil && !missing {
		return nil, err
	}
	// The braces may be missing, or have been spared for a tag inside them.
	name = strings.Trim(name, "{} \n")
	s.Lookup(name) // This puts the artifact in s.artifacts, if there is one.
	if s.artifacts[name] == nil {
		return nil, fmt.Errorf("%w: %q", errNoArtifact, values.Excerpt(name))
	}
	return s.artifacts[name], nil
}

// artifactValue looks up the variable of one of these artifacts, which only a reference can see.
func (o options) artifactValue(variable string, artifacts []storage.Artifact, name string) (string, bool) {
	a := storage.Find(artifacts, name)
	if a == nil || o.artifacts == nil {
		return "", false
	}
	o.artifacts[variable] = a
	return variable, true
}

// artifactPath looks up NAME.path among the artifacts that a template declares.
func (s *Scope) artifactPath(variable string, artifacts []storage.Artifact, name string) (string, bool) {
	name, isPath := strings.CutSuffix(name, ".path")
	a := storage.Find(artifacts, name)
	if !isPath || a == nil || a.Path == "" {
		return "", false
	}
	return s.derive(s.frame, variable, a.Path, func() (string, error) { return expr.Expand(a.Path, s.Env("pod")) }), true
}

func artifactNames(stem string, artifacts []storage.Artifact, suffix string) []string {
	names := make([]string, len(artifacts))
	for i := range artifacts {
		names[i] = stem + artifacts[i].Name + suffix
	}
	return names
}
