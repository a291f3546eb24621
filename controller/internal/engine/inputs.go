package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

func text(t *api.Text) string {
	if t == nil {
		return ""
	}
	return string(*t)
}

func findParameter(parameters []api.Parameter, name string) *api.Parameter {
	for i := range parameters {
		if parameters[i].Name == name {
			return &parameters[i]
		}
	}
	return nil
}

// bindInputs gives each of the template's inputs its value.
func (p *pass) bindInputs(f *frame) (*api.Inputs, error) {
	declared := f.call.template.Inputs.Parameters
	if len(declared)+len(f.call.template.Inputs.Artifacts) == 0 {
		return nil, nil
	}
	f.inputs = make([]api.Parameter, len(declared))
	// A default may name other inputs, so those with tags of their own are bound last.
	var first, last []int
	for i, input := range declared {
		if strings.Contains(text(ownValue(&input)), "{{") && p.callScope(f.call).findArgument(input.Name) == nil {
			last = append(last, i)
		} else {
			first = append(first, i)
		}
	}
	var waiting error
	var size valuesSize
	for _, i := range slices.Concat(first, last) {
		input, err := p.newScope(f).bindInput(f, declared[i])
		if errors.Is(err, errNotYet) {
			waiting = err
		} else if err != nil {
			return nil, err
		}
		if err := size.add(&input); err != nil {
			return nil, err
		}
		f.inputs[i] = input
	}
	if waiting != nil {
		return nil, waiting
	}
	err := p.bindArtifacts(f)
	return &api.Inputs{Parameters: f.inputs, Artifacts: f.artifacts}, err
}

// ownValue is the value that an input has when no argument is given.
func ownValue(input *api.Parameter) *api.Text {
	if input.Value != nil {
		return input.Value
	}
	return input.Default
}

// bindInput binds one input of f. An argument is expanded where the caller wrote it.
func (s *scope) bindInput(f *frame, declared api.Parameter) (api.Parameter, error) {
	own := s.at(f, nil)
	source := ownValue(&declared)
	declared.Value = nil
	input, err := expr.ExpandTree(declared, own.env(declared.Name))
	if err != nil {
		return input, fmt.Errorf("inputs.parameters.%s: %w", declared.Name, err)
	}
	caller := s.at(f.in, f.call)
	argument := caller.findArgument(declared.Name)
	var value string
	switch {
	case argument == nil, (source != nil || input.ValueFrom != nil) && !s.p.cfg.Argo.SkippedOutputStaysText && caller.namesAbsent(argument):
		if source != nil {
			value, err = expr.Expand(string(*source), own.env(declared.Name))
		}
	case argument.Value != nil:
		source, input.ValueFrom = argument.Value, nil
		value, err = caller.argument(argument)
	default:
		source = nil
		input.ValueFrom, err = expr.ExpandTree(argument.ValueFrom, caller.env(declared.Name))
	}
	switch from := input.ValueFrom; {
	case err != nil:
		return input, err
	case from != nil && from.ConfigMapKeyRef != nil:
		if value, err = s.p.configMapValue(from); err != nil {
			return input, fmt.Errorf("unable to retrieve inputs.parameters.%s from ConfigMap: %w", input.Name, err)
		}
	case source == nil:
		return input, fmt.Errorf("inputs.parameters.%s was not supplied", input.Name)
	}
	input.Value = new(api.Text(value))
	return input, nil
}

// findArgument returns what the scope's call passes for an input, or nil. A tag may decide an argument's name.
func (s *scope) findArgument(input string) *api.Parameter {
	arguments := s.call.step.Arguments.Parameters
	for i := range arguments {
		name := arguments[i].Name
		if strings.Contains(name, "{{") {
			name, _ = expr.Expand(name, s.env("arguments")) // One that fails names no input.
		}
		if name == input {
			return &arguments[i]
		}
	}
	return nil
}

// argument expands a value that the scope's call passes. A hook runs even with a tag that fails.
func (s *scope) argument(argument *api.Parameter) (string, error) {
	value, err := s.require(text(argument.Value), argument.Name)
	if err != nil && s.call.subject != nil {
		return expr.Expand(text(argument.Value), s.env(argument.Name))
	}
	return value, err
}

// namesAbsent reports whether an argument is nothing but an output of a step that did not run.
func (s *scope) namesAbsent(argument *api.Parameter) bool {
	inner, opened := strings.CutPrefix(text(argument.Value), "{{")
	inner, closed := strings.CutSuffix(inner, "}}")
	return opened && closed && !strings.Contains(inner, "{{") && s.Absent(strings.TrimSpace(inner))
}
