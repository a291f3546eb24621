package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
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

// A workflow parameter from a ConfigMap is read when the workflow starts, and again when it is retried. The value
// is kept in the status, so that every step sees the same, whoever runs it. Argo's CRDs prune status fields
// that they do not know, so it is stored as an input of a template that nothing can call.
const storedParameters = "oarlock.dev/parameters"

// maxStoredParameters bounds those values in all. One that does not fit is read in every pass, as Argo reads them all.
const maxStoredParameters = 128 << 10

type parameterTemplate struct {
	Name   string     `json:"name"`
	Inputs api.Inputs `json:"inputs"`
}

// fetchParameters gives each workflow parameter that comes from a ConfigMap its value.
func (p *pass) fetchParameters() error {
	if !slices.ContainsFunc(p.plan.Spec.Arguments.Parameters, fromConfigMap) {
		return nil
	}
	stored, next := parameterTemplate{Name: storedParameters}, parameterTemplate{Name: storedParameters}
	_ = json.Unmarshal(p.wf.Status.StoredTemplates[storedParameters], &stored) // What cannot be decoded is read again.
	starting, room := p.wf.Status.Phase == "" || p.wasRetried(), maxStoredParameters
	before := p.fetched
	p.fetched = map[string]string{}
	for _, parameter := range p.plan.Spec.Arguments.Parameters {
		if !fromConfigMap(parameter) {
			continue
		}
		var value string
		var err error
		if kept := findParameter(stored.Inputs.Parameters, parameter.Name); kept != nil && !starting {
			value = text(kept.Value)
		} else if value, err = p.readParameter(parameter); err != nil {
			p.fetched = before
			return err
		}
		// The next one's ConfigMap may be named by this one.
		if p.fetched[parameter.Name] = value; len(value) <= room {
			room -= len(value)
			next.Inputs.Parameters = append(next.Inputs.Parameters, api.Parameter{Name: parameter.Name, Value: new(api.Text(value))})
		}
	}
	if !maps.Equal(before, p.fetched) {
		// They hold lists and names that were expanded with the old values.
		p.entry, p.exit = nil, nil
	}
	if !reflect.DeepEqual(stored, next) {
		templates := map[string]json.RawMessage{}
		maps.Copy(templates, p.wf.Status.StoredTemplates)
		templates[storedParameters] = json.RawMessage(toJSON(next))
		p.wf.Status.StoredTemplates, p.out.Changed = templates, true
	}
	return nil
}

func fromConfigMap(parameter api.Parameter) bool {
	return parameter.Value == nil && parameter.ValueFrom != nil && parameter.ValueFrom.ConfigMapKeyRef != nil
}

func (p *pass) readParameter(parameter api.Parameter) (string, error) {
	from, err := expr.ExpandTree(parameter.ValueFrom, p.newScope(nil).env(parameter.Name))
	if err != nil {
		return "", err
	}
	value, err := p.configMapValue(from)
	if err != nil {
		return "", fmt.Errorf("failed to set global parameter %s: %w", parameter.Name, err)
	}
	return value, nil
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
