package vars

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// The starts of the variables that name a template's parameters and artifacts.
const (
	InputPrefix          = "inputs.parameters."
	OutputPrefix         = "outputs.parameters."
	inputArtifactPrefix  = "inputs.artifacts."
	outputArtifactPrefix = "outputs.artifacts."
)

// frameValue looks up a variable that a template has of its own.
func (s *Scope) frameValue(name string) (string, bool) {
	f := s.frame
	if input, ok := strings.CutPrefix(name, InputPrefix); ok {
		return s.inputValue(input)
	}
	if output, ok := strings.CutPrefix(name, OutputPrefix); ok {
		return s.outputPath(output)
	}
	if input, ok := strings.CutPrefix(name, inputArtifactPrefix); ok {
		if value, ok := s.artifactValue(name, f.Artifacts, input); ok {
			return value, true
		}
		return s.artifactPath(name, f.Call.Template.Inputs.Artifacts, input)
	}
	if output, ok := strings.CutPrefix(name, outputArtifactPrefix); ok {
		return s.artifactPath(name, f.Call.Template.Outputs.Artifacts, output)
	}
	switch name {
	case "inputs.parameters":
		return values.JSON(f.Inputs), true
	case "node.name":
		return f.Call.Name, true
	case "steps.name", "tasks.name":
		return stepName(f.Call), f.Call.IsTask() == (name == "tasks.name")
	case "pod.name":
		return s.src.podName(f)
	}
	if f.Attempt == nil {
		return "", false
	}
	return retryValue(f.Attempt, s.view, name)
}

// frameNames returns the frame's variables under a root, and perhaps more.
func frameNames(f *calls.Frame, root string) []string {
	var names []string
	switch root {
	case "inputs":
		names = append(artifactNames(inputArtifactPrefix, f.Artifacts, ""), artifactNames(inputArtifactPrefix, f.Artifacts, ".path")...)
		names = append(names, "inputs.parameters")
		for _, input := range f.Inputs {
			names = append(names, InputPrefix+input.Name)
		}
	case "outputs":
		names = artifactNames(outputArtifactPrefix, f.Call.Template.Outputs.Artifacts, ".path")
		for _, output := range f.Call.Template.Outputs.Parameters {
			names = append(names, OutputPrefix+output.Name+".path")
		}
	case "lastRetry":
		return []string{"lastRetry.exitCode", "lastRetry.status", "lastRetry.duration", "lastRetry.message"}
	default:
		return []string{root + ".name"}
	}
	return names
}

// stepName is the name of the step or task that makes the call, with its item's label.
func stepName(c *calls.Call) string {
	if c.In == nil || c.IsHook() {
		return ""
	}
	return c.DisplayName()
}

// inputValue looks up an input. One that still has a tag which this scope can resolve is bound again, with the scope in view.
func (s *Scope) inputValue(name string) (string, bool) {
	f := s.frame
	input := values.Find(f.Inputs, name)
	if input == nil || input.Value == nil {
		return "", false
	}
	value := string(*input.Value)
	declared := values.Find(f.Call.Template.Inputs.Parameters, name)
	forCall := s.call != nil && mayName(value, callVariables)
	forFrame := s.late != nil && s.late != f && mayName(value, lateVariables)
	if !forCall && !forFrame || declared == nil || input.ValueFrom != nil {
		return value, true
	}
	// If the author wrote the tag, binding again resolves it. If it is data, it stays.
	return s.derive(f, InputPrefix+name, value, func() (string, error) {
		own := s.at(f, nil)
		if forCall {
			own.readers = append(slices.Clip(s.readers), s.call)
		}
		again, r := own.bindInput(*declared)
		if r.IsWaiting() {
			return value, nil
		}
		return values.Text(again.Value), r.Err()
	}), true
}

func (s *Scope) outputPath(name string) (string, bool) {
	name, isPath := strings.CutSuffix(name, ".path")
	output := values.Find(s.frame.Call.Template.Outputs.Parameters, name)
	if !isPath || output == nil || output.ValueFrom == nil || output.ValueFrom.Path == "" {
		return "", false
	}
	path := output.ValueFrom.Path
	return s.derive(s.frame, OutputPrefix+name, path, func() (string, error) { return expr.Expand(path, s.Env("pod")) }), true
}

// podName is known to a Pod node even before the node exists. A Retry node has none.
func (src *Sources) podName(f *calls.Frame) (string, bool) {
	c := f.Call
	if !c.Template.NodeType().RunsPod() || f.Attempt == nil && c.Retries(src.Graph, src.Plan.Spec) {
		return "", false
	}
	n := api.Node{Name: f.Name, ID: f.ID, TemplateName: c.Target.Template, TemplateRef: c.Target.TemplateRef}
	if !f.HasNode() {
		n.ID = src.Graph.FreeID(f.Name)
	}
	return src.Workflow.PodName(&n), true
}

func retryValue(attempt *calls.Attempt, v view, name string) (string, bool) {
	last := cmp.Or(attempt.Previous, &api.Node{})
	switch name {
	case "retries":
		return strconv.Itoa(attempt.Number), true
	case "lastRetry.status":
		return string(last.Phase), true
	case "lastRetry.message":
		return last.Message, true
	case "lastRetry.duration":
		return fmt.Sprint(max(last.FinishedAt.Unix()-last.StartedAt.Unix(), 0)), true
	case "lastRetry.exitCode":
		switch {
		case last.Outputs != nil && last.Outputs.ExitCode != nil:
			return *last.Outputs.ExitCode, true
		case v == afterAttempt:
			return "-1", true
		}
		return "0", true
	}
	return "", false
}

// PodTemplate expands the frame's template. An inline one is part of its step's text, so the steps that it names must exist.
func (s *Scope) PodTemplate() (template spec.Template, err error) {
	c := s.frame.Call
	template = *c.Template.Template
	template.Inputs, template.RetryStrategy, template.Metrics = api.Inputs{}, nil, nil
	if c.Step.Inline != nil {
		template, err = requireTree(s, template, "pod")
	} else {
		template, err = expr.ExpandTree(template, s.Env("pod"))
	}
	template.Inputs = api.Inputs{Parameters: s.frame.Inputs, Artifacts: s.frame.Artifacts}
	return template, err
}
