package engine

import (
	"fmt"
	"strconv"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

const (
	inputPrefix  = "inputs.parameters."
	outputPrefix = "outputs.parameters."
)

// frameValue looks up a variable that a template has of its own.
func (s *scope) frameValue(name string) (string, bool) {
	f := s.frame
	if input, ok := strings.CutPrefix(name, inputPrefix); ok {
		return s.inputValue(input)
	}
	if output, ok := strings.CutPrefix(name, outputPrefix); ok {
		return s.outputPath(output)
	}
	if input, ok := strings.CutPrefix(name, inputArtifactPrefix); ok {
		if value, ok := s.artifactValue(name, f.artifacts, input); ok {
			return value, true
		}
		return s.artifactPath(name, f.call.template.Inputs.Artifacts, input)
	}
	if output, ok := strings.CutPrefix(name, outputArtifactPrefix); ok {
		return s.artifactPath(name, f.call.template.Outputs.Artifacts, output)
	}
	switch name {
	case "inputs.parameters":
		return toJSON(f.inputs), true
	case "node.name":
		return f.call.name, true
	case "steps.name", "tasks.name":
		return f.call.stepName(), f.call.isTask() == (name == "tasks.name")
	case "pod.name":
		return s.podName()
	}
	if f.attempt == nil {
		return "", false
	}
	return s.retryValue(name)
}

// names returns the frame's variables under a root, and perhaps more.
func (f *frame) names(root string) []string {
	var names []string
	switch root {
	case "inputs":
		names = append(artifactNames(inputArtifactPrefix, f.artifacts, ""), artifactNames(inputArtifactPrefix, f.artifacts, ".path")...)
		names = append(names, "inputs.parameters")
		for _, input := range f.inputs {
			names = append(names, inputPrefix+input.Name)
		}
	case "outputs":
		names = artifactNames(outputArtifactPrefix, f.call.template.Outputs.Artifacts, ".path")
		for _, output := range f.call.template.Outputs.Parameters {
			names = append(names, outputPrefix+output.Name+".path")
		}
	case "lastRetry":
		return []string{"lastRetry.exitCode", "lastRetry.status", "lastRetry.duration", "lastRetry.message"}
	default:
		return []string{root + ".name"}
	}
	return names
}

// stepName is the name of the step or task that makes the call, with its item's label.
func (c *call) stepName() string {
	if c.in == nil || c.subject != nil {
		return ""
	}
	return c.displayName()
}

func (s *scope) inputValue(name string) (string, bool) {
	f := s.frame
	input := findParameter(f.inputs, name)
	if input == nil || input.Value == nil {
		return "", false
	}
	value := string(*input.Value)
	declared := findParameter(f.call.template.Inputs.Parameters, name)
	forCall := s.call != nil && mayName(value, callVariables)
	forFrame := s.late != nil && s.late != f && mayName(value, lateVariables)
	if !forCall && !forFrame || declared == nil || input.ValueFrom != nil {
		return value, true
	}
	// If the author wrote the tag, binding again resolves it. If it is data, it stays.
	return s.derive(f, inputPrefix+name, value, func() (string, error) {
		if forCall {
			s.readers = append(s.readers, s)
			defer func() { s.readers = s.readers[:len(s.readers)-1] }()
		}
		again, err := s.bindInput(f, *declared)
		return text(again.Value), err
	}), true
}

func (s *scope) outputPath(name string) (string, bool) {
	name, isPath := strings.CutSuffix(name, ".path")
	output := findParameter(s.frame.call.template.Outputs.Parameters, name)
	if !isPath || output == nil || output.ValueFrom == nil || output.ValueFrom.Path == "" {
		return "", false
	}
	path := output.ValueFrom.Path
	return s.derive(s.frame, outputPrefix+name, path, func() (string, error) { return expr.Expand(path, s.env("pod")) }), true
}

// podName is known to a Pod node even before the node exists. A Retry node has none.
func (s *scope) podName() (string, bool) {
	f, p := s.frame, s.p
	if !f.call.template.NodeType().RunsPod() || f.attempt == nil && p.retries(f.call) {
		return "", false
	}
	n := p.draft(f.call, api.TypePod, api.Pending)
	if n.Name, n.ID = f.name, f.id; n.ID == "" {
		n.ID = p.graph.FreeID(f.name)
	}
	return p.wf.PodName(&n), true
}

func (s *scope) retryValue(name string) (string, bool) {
	last := s.frame.attempt.previous
	if last == nil {
		last = &api.Node{}
	}
	switch name {
	case "retries":
		return strconv.Itoa(s.frame.attempt.number), true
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
		case s.judging:
			return "-1", true
		}
		return "0", true
	}
	return "", false
}
