package vars

import (
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/limit"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// valuesSize adds up one node's parameters as they are made. limit.Budget would see them only once all are in memory.
type valuesSize int

func (s *valuesSize) add(p *api.Parameter) error {
	*s += valuesSize(len(values.Text(p.Value)) + len(values.Text(p.Default)) + len(values.Text(p.Description)))
	if *s > limit.MaxBytes {
		return fmt.Errorf("the node's parameters are over the limit of %d MiB", limit.MaxBytes>>20)
	}
	return nil
}

// BindInputs gives each input of a frame's template its value. It keeps them in the frame as it goes, since one may name
// another, and returns them for the node. It asks for all the ConfigMaps that it needs before it waits.
func (src *Sources) BindInputs(f *calls.Frame) (*api.Inputs, flow.Result) {
	declared, artifacts := f.Call.Template.Inputs.Parameters, f.Call.Template.Inputs.Artifacts
	if len(declared)+len(artifacts) == 0 {
		return nil, flow.Done
	}
	f.Inputs = make([]api.Parameter, len(declared))
	// A default may name other inputs, so those with tags of their own are bound last.
	var first, last []int
	for i, input := range declared {
		if strings.Contains(values.Text(ownValue(&input)), "{{") && src.atCall(f.Call).findArgument(input.Name) == nil {
			last = append(last, i)
		} else {
			first = append(first, i)
		}
	}
	all := flow.Done
	var size valuesSize
	for _, i := range slices.Concat(first, last) {
		input, r := src.InTemplate(f).bindInput(declared[i])
		all = all.And(r).And(flow.DoneUnless(size.add(&input)))
		if all.Err() != nil {
			return nil, all
		}
		f.Inputs[i] = input
	}
	if all.IsWaiting() {
		return nil, all
	}
	f.Artifacts = make([]storage.Artifact, len(artifacts))
	for i := range artifacts {
		var err error
		if f.Artifacts[i], err = src.InTemplate(f).bindArtifact(artifacts[i]); err != nil {
			return nil, flow.Failed(err)
		}
	}
	return &api.Inputs{Parameters: f.Inputs, Artifacts: f.Artifacts}, flow.Done
}

// ownValue is the value that an input has when no argument is given.
func ownValue(input *api.Parameter) *api.Text {
	if input.Value != nil {
		return input.Value
	}
	return input.Default
}

// bindInput binds one input of the scope's template. An argument is expanded where the caller wrote it.
func (s *Scope) bindInput(declared api.Parameter) (api.Parameter, flow.Result) {
	source := ownValue(&declared)
	declared.Value = nil
	input, err := expr.ExpandTree(declared, s.Env(declared.Name))
	if err != nil {
		return input, flow.Failed(err).Wrap(InputPrefix + declared.Name + ": ")
	}
	caller := s.at(s.frame.In, s.frame.Call)
	argument := caller.findArgument(declared.Name)
	// An input that has a value of its own falls back on that, if it is passed the output of a step that did not run.
	mayFallBack := (source != nil || input.ValueFrom != nil) && !s.src.Argo.SkippedOutputStaysText
	var value string
	switch {
	case argument == nil, mayFallBack && caller.namesAbsent(argument):
		if source != nil {
			value, err = expr.Expand(string(*source), s.Env(declared.Name))
		}
	case argument.Value != nil:
		source, input.ValueFrom = argument.Value, nil
		value, err = caller.argument(argument)
	default:
		source = nil
		input.ValueFrom, err = expr.ExpandTree(argument.ValueFrom, caller.Env(declared.Name))
	}
	switch from := input.ValueFrom; {
	case err != nil:
		return input, flow.Failed(err)
	case from != nil && from.ConfigMapKeyRef != nil:
		var r flow.Result
		if value, r = s.src.ConfigMaps.Parameter(from); !r.IsDone() {
			return input, r.Wrap("unable to retrieve " + InputPrefix + input.Name + " from ConfigMap: ")
		}
	case source == nil:
		return input, flow.Failed(fmt.Errorf("inputs.parameters.%s was not supplied", input.Name))
	}
	input.Value = new(api.Text(value))
	return input, flow.Done
}

// findArgument returns what the scope's call passes for an input, or nil. A tag may decide an argument's name.
func (s *Scope) findArgument(input string) *api.Parameter {
	arguments := s.call.Step.Arguments.Parameters
	for i := range arguments {
		name := arguments[i].Name
		if strings.Contains(name, "{{") {
			name, _ = expr.Expand(name, s.Env("arguments")) // One that fails names no input.
		}
		if name == input {
			return &arguments[i]
		}
	}
	return nil
}

// argument expands a value that the scope's call passes. A hook runs even with a tag that fails.
func (s *Scope) argument(argument *api.Parameter) (string, error) {
	value, err := s.require(values.Text(argument.Value), argument.Name)
	if err != nil && s.isHook() {
		return expr.Expand(values.Text(argument.Value), s.Env(argument.Name))
	}
	return value, err
}

// namesAbsent reports whether an argument is nothing but an output of a step that did not run.
func (s *Scope) namesAbsent(argument *api.Parameter) bool {
	inner, opened := strings.CutPrefix(values.Text(argument.Value), "{{")
	inner, closed := strings.CutSuffix(inner, "}}")
	return opened && closed && !strings.Contains(inner, "{{") && s.Absent(strings.TrimSpace(inner))
}
