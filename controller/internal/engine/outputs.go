package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// succeed ends a Steps or DAG node whose work is done, with the outputs that it promised.
func (p *pass) succeed(f *frame, outbound []string) error {
	outputs, err := p.bodyOutputs(f)
	if err == nil {
		if err = p.memorize(p.graph.Get(f.id), outputs); errors.Is(err, errNotYet) {
			return err
		}
	}
	setResults := func(n *api.Node) { n.OutboundNodes, n.Outputs = outbound, outputs }
	if err != nil {
		p.graph.Update(f.id, setResults)
		return err
	}
	p.finish(f.id, api.Succeeded, "", setResults)
	return nil
}

func (p *pass) bodyOutputs(f *frame) (*api.Outputs, error) {
	declared := f.call.template.Outputs.Parameters
	s := p.newScope(f)
	artifacts, err := s.bodyArtifacts()
	if err != nil || len(declared)+len(artifacts) == 0 {
		return nil, err
	}
	outputs := &api.Outputs{Artifacts: artifacts}
	var size valuesSize
	for _, written := range declared {
		from := cmp.Or(written.ValueFrom, &api.ValueFrom{})
		written.ValueFrom = nil
		output, err := expr.ExpandTree(written, s.env(written.Name))
		if err == nil && (output.Value == nil || from.Parameter != "" || from.Expression != "") {
			var value string
			if value, err = s.outputValue(written.Name, from); err != nil && from.Default != nil {
				value, err = expr.Expand(string(*from.Default), s.env(written.Name))
			}
			output.Value = new(api.Text(value))
		}
		if err = cmp.Or(err, size.add(&output)); err != nil {
			return nil, fmt.Errorf("outputs.parameters.%s: %w", written.Name, err)
		}
		outputs.Parameters = append(outputs.Parameters, output)
	}
	return outputs, nil
}

func (s *scope) outputValue(name string, from *api.ValueFrom) (string, error) {
	switch {
	case from.Expression != "":
		source, err := expr.Expand(from.Expression, s.env(name))
		if err != nil {
			return "", err
		}
		return expr.EvalText(source, s.env(name))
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

// exportOutputs copies a node's outputs that have a globalName to the workflow's.
func (p *pass) exportOutputs(n *api.Node) {
	// A Retry node only repeats its last attempt, which may not be the last writer.
	if n.Outputs == nil || n.Type == api.TypeRetry {
		return
	}
	p.exportArtifacts(n)
	for _, output := range n.Outputs.Parameters {
		if output.GlobalName == "" || output.Value == nil {
			continue
		}
		parameters := slices.Clone(p.globalOutputs())
		if old := findParameter(parameters, output.GlobalName); old != nil {
			old.Value = output.Value
		} else {
			parameters = append(parameters, api.Parameter{Name: output.GlobalName, Value: output.Value})
		}
		p.wf.Status.Outputs, p.out.Changed = &api.Outputs{Parameters: parameters, Artifacts: artifactsOf(p.wf.Status.Outputs)}, true
	}
}

func (p *pass) globalOutputs() []api.Parameter {
	if p.wf.Status.Outputs == nil {
		return nil
	}
	return p.wf.Status.Outputs.Parameters
}

// exportDefaults exports the defaults of a node that a client has resumed, as the client
// does not do so itself.
func (p *pass) exportDefaults(n *api.Node) {
	if n.Type != api.TypeSuspend || n.Phase != api.Succeeded || n.Outputs == nil {
		return
	}
	unset := *n
	unset.Outputs = &api.Outputs{Parameters: slices.DeleteFunc(slices.Clone(outputsOf(n).Parameters), func(output api.Parameter) bool {
		return findParameter(p.globalOutputs(), output.GlobalName) != nil
	})}
	p.exportOutputs(&unset)
}
