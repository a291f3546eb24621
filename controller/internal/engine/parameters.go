package engine

import (
	"fmt"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/expr"
	"oarlock.dev/oarlock/controller/internal/spec"
)

// parameterConfigMap is the value of api.LabelConfigMapType that opens a ConfigMap to parameters.
const parameterConfigMap = "Parameter"

// parameterValue looks up one workflow parameter, or all of them as JSON.
func (s *scope) parameterValue(name string) (string, bool) {
	parameters := s.p.plan.Spec.Arguments.Parameters
	if parameter := findParameter(parameters, name); parameter != nil {
		if value, ok := s.p.fetched[name]; ok {
			return value, true
		}
		written := ownValue(parameter)
		return s.specValue("parameters."+name, text(written)), written != nil
	}
	if name != "" && name != "json" {
		return "", false
	}
	all := slices.Clone(parameters)
	for i, parameter := range all {
		if parameter.Value != nil {
			all[i].Value = new(api.Text(s.specValue("parameters."+parameter.Name, text(parameter.Value))))
		}
	}
	return toJSON(all), true
}

// workflowArguments passes on every argument of the workflow under its own name.
func (p *pass) workflowArguments() spec.Arguments {
	arguments := spec.Arguments{Artifacts: p.plan.Spec.Arguments.Artifacts}
	for _, parameter := range p.plan.Spec.Arguments.Parameters {
		tag := api.Text("{{workflow.parameters." + parameter.Name + "}}")
		arguments.Parameters = append(arguments.Parameters, api.Parameter{Name: parameter.Name, Value: &tag})
	}
	return arguments
}

// fetchParameters reads the workflow parameters that come from ConfigMaps, once for each Run.
func (p *pass) fetchParameters() error {
	for _, parameter := range p.plan.Spec.Arguments.Parameters {
		from := parameter.ValueFrom
		if _, ok := p.fetched[parameter.Name]; ok || parameter.Value != nil || from == nil || from.ConfigMapKeyRef == nil {
			continue
		}
		from, err := expr.ExpandTree(from, p.newScope(nil).env(parameter.Name))
		if err != nil {
			return err
		}
		// One at a time, since the next one's name may depend on this one.
		value, err := p.configMapValue(from)
		if err != nil {
			return fmt.Errorf("failed to set global parameter %s: %w", parameter.Name, err)
		}
		p.fetched[parameter.Name] = value
	}
	return nil
}

// configMapValue reads a parameter from its ConfigMap. Only those labelled for it are
// read, since the controller may see ConfigMaps that a workflow's author may not.
func (p *pass) configMapValue(from *api.ValueFrom) (string, error) {
	ref := from.ConfigMapKeyRef
	need := Need{Kind: NeedConfigMap, Name: ref.Name}
	answer, ok := p.ask(Request{Need: need})
	if !ok {
		return "", errNotYet
	}
	if err := need.failure(answer); err != nil {
		return "", err
	}
	labelled := answer.ConfigMap != nil && answer.ConfigMap.Labels[api.LabelConfigMapType] == parameterConfigMap
	if labelled {
		if value, found := answer.ConfigMap.Data[ref.Key]; found {
			return value, nil
		}
	}
	switch {
	case from.Default != nil:
		return string(*from.Default), nil
	case labelled:
		return "", fmt.Errorf("ConfigMap '%s' does not have the key '%s'", ref.Name, ref.Key)
	}
	return "", fmt.Errorf("ConfigMap '%s' does not exist, or lacks the label %s: %s", ref.Name, api.LabelConfigMapType, parameterConfigMap)
}
