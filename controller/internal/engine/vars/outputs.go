package vars

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// Outputs returns the outputs that the scope's Steps or DAG template promises, once its work is done.
func (s *Scope) Outputs() (*api.Outputs, error) {
	declared := s.frame.Call.Template.Outputs.Parameters
	artifacts, err := s.bodyArtifacts()
	if err != nil || len(declared)+len(artifacts) == 0 {
		return nil, err
	}
	outputs := &api.Outputs{Artifacts: artifacts}
	var size valuesSize
	for _, written := range declared {
		from := cmp.Or(written.ValueFrom, &api.ValueFrom{})
		written.ValueFrom = nil
		output, err := expr.ExpandTree(written, s.Env(written.Name))
		if err == nil && (output.Value == nil || from.Parameter != "" || from.Expression != "") {
			var value string
			if value, err = s.outputFrom(written.Name, from); err != nil && from.Default != nil {
				value, err = expr.Expand(string(*from.Default), s.Env(written.Name))
			}
			output.Value = new(api.Text(value))
		}
		if err := cmp.Or(err, size.add(&output)); err != nil {
			return nil, fmt.Errorf("outputs.parameters.%s: %w", written.Name, err)
		}
		outputs.Parameters = append(outputs.Parameters, output)
	}
	return outputs, nil
}

func (s *Scope) outputFrom(name string, from *api.ValueFrom) (string, error) {
	switch {
	case from.Expression != "":
		source, err := expr.Expand(from.Expression, s.Env(name))
		if err != nil {
			return "", err
		}
		return expr.EvalText(source, s.Env(name))
	case from.Parameter == "":
		return "", errors.New("it has no valueFrom.parameter or valueFrom.expression")
	}
	reference := from.Parameter
	if !strings.Contains(reference, "{{") {
		reference = "{{" + reference + "}}"
	}
	switch {
	case from.Default == nil:
		return s.resolve(reference, name)
	case s.namesAbsent(&api.Parameter{Value: new(api.Text(reference))}):
		return "", errors.New("its step did not run")
	}
	return s.strictText(reference, name)
}

// bodyArtifacts returns the output artifacts of a Steps or DAG template. One whose step did not run is left out.
func (s *Scope) bodyArtifacts() (artifacts []storage.Artifact, err error) {
	for _, written := range s.frame.Call.Template.Outputs.Artifacts {
		a, err := s.artifact(written)
		switch {
		case err == nil:
			artifacts = append(artifacts, a)
		case !errors.Is(err, errNoArtifact) || !written.Optional && !s.Absent(strings.Trim(written.From, "{} ")):
			return nil, fmt.Errorf("%s%s: %w", outputArtifactPrefix, written.Name, err)
		}
	}
	return artifacts, nil
}
