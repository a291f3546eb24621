package engine

import (
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// stepFields are the variables that every step or task may have, besides its output parameters.
var stepFields = []string{"id", "status", "exitCode", "ip", "startedAt", "finishedAt", "hostNodeName", "outputs.result", "outputs.parameters"}

// members indexes the steps or tasks of a frame's template by name.
type members map[string]*member

type member struct {
	step *spec.Step
	// group is the index of a step's group.
	group int
	// gathered is a loop's outputs, once its items have all finished.
	gathered *gathered
}

// source is a step or task, as a variable refers to it.
type source struct {
	*member
	// name is the name of the step's node, which a step that loops does not have.
	name string
	// node gives the step's status: its own node, or its loop's group.
	node *api.Node
	// subject says that a hook is looking at the step that it hooks.
	subject bool
}

func (f *frame) allMembers() members {
	if f.members == nil {
		f.members = members{}
		if f.steps != nil {
			for i, group := range f.steps.groups {
				for j := range group {
					f.members[group[j].Name] = &member{step: &group[j], group: i}
				}
			}
		}
		if f.dag != nil {
			for i := range f.dag.specs {
				f.members[f.dag.specs[i].Name] = &member{step: &f.dag.specs[i].Step}
			}
		}
	}
	return f.members
}

// memberRoot is the first word of the variables of the frame's steps or tasks.
func (f *frame) memberRoot() string {
	if f.dag != nil {
		return "tasks"
	}
	return "steps"
}

// findSource splits a variable such as steps.a.status, and finds its step if that has begun.
func (s *scope) findSource(variable string) (src source, field string, ok bool) {
	root, rest, _ := strings.Cut(variable, ".")
	name, field, _ := strings.Cut(rest, ".")
	step, _, isItem := strings.Cut(name, "(")
	if isItem {
		// An item goes by its node's name, whose label may hold dots but no parenthesis.
		name, field, _ = strings.Cut(rest, ").")
		name += ")"
	}
	f, graph := s.frame, s.p.graph
	if s.hideSteps || f == nil || root != f.memberRoot() {
		return src, "", false
	}
	if src.member, ok = f.allMembers()[step]; !ok {
		return src, "", false
	}
	if s.call != nil && s.call.subject != nil && s.call.subject.step == src.step && (!isItem || name == s.call.subject.displayName()) {
		src.name, src.node, src.subject = s.call.subject.name, graph.Get(s.call.subject.id), true
		return src, field, true
	}
	within := f.name
	if root == "steps" {
		within = groupName(f.name, src.group)
	}
	src.name = within + "." + name
	if src.node = graph.Named(src.name); src.node == nil && root == "steps" && src.step.Loops() && !isItem {
		src.node = graph.Named(within)
	}
	return src, field, src.node != nil
}

// looped reports whether the source stands for all the items of a loop, even of an empty one.
func (src source) looped() bool {
	n := src.node
	return n.Type == api.TypeStepGroup || n.Type == api.TypeTaskGroup || n.Phase == api.Skipped && n.Message == emptyLoopMessage
}

func (s *scope) stepValue(variable string) (string, bool) {
	src, field, ok := s.findSource(variable)
	s.volatile = s.volatile || !src.subject || field != "status"
	if !ok {
		return "", false
	}
	n := s.p.lastAttempt(src.node)
	switch earlier := src.subject && s.asRunning; {
	case field == "status" && earlier:
		return string(api.Running), true
	case field == "status" && src.subject:
		return string(src.node.Phase), true
	case !strings.HasPrefix(field, "outputs.") && field != "exitCode":
		return nodeValue(n, field)
	case earlier:
		return "", false
	case src.looped():
		return s.loopOutput(src, field)
	case strings.HasPrefix(field, outputArtifactPrefix):
		return s.artifactValue(variable, artifactsOf(n.Outputs), field[len(outputArtifactPrefix):])
	case n.Outputs == nil && !result(n).Completed() && n.Phase.Finished():
		return s.skippedOutput(src, field)
	}
	return outputValue(outputsOf(n), field)
}

func nodeValue(n *api.Node, field string) (string, bool) {
	var value string
	switch field {
	case "id":
		value = n.ID
	case "status":
		value = string(result(n))
	case "ip":
		value = n.PodIP
	case "hostNodeName":
		value = n.HostNodeName
	case "startedAt":
		return timestamp(n.StartedAt.Time), !n.StartedAt.IsZero()
	case "finishedAt":
		return timestamp(n.FinishedAt.Time), !n.FinishedAt.IsZero()
	}
	return value, value != ""
}

func outputValue(outputs *api.Outputs, field string) (string, bool) {
	switch {
	case outputs == nil:
		return "", false
	case field == "outputs.result" && outputs.Result != nil:
		return *outputs.Result, true
	case field == "exitCode" && outputs.ExitCode != nil:
		return *outputs.ExitCode, true
	}
	name, isParameter := strings.CutPrefix(field, outputPrefix)
	output := findParameter(outputs.Parameters, name)
	if !isParameter || output == nil {
		return "", false
	}
	return text(output.Value), output.Value != nil
}

// declaredOutputs returns the output parameters that a step's template promises.
func (s *scope) declaredOutputs(src source) []api.Parameter {
	step := src.step
	if n := src.node; n.TemplateName != "" || n.TemplateRef != nil {
		step = &spec.Step{Name: step.Name, Template: n.TemplateName, TemplateRef: n.TemplateRef}
	}
	template, _, _ := s.p.plan.Resolve(s.frame.templateScope(), step, noLibrary)
	if template == nil {
		return nil
	}
	return template.Outputs.Parameters
}

// skippedOutput returns what an output is when its step did not run. Versions of Argo differ on that.
func (s *scope) skippedOutput(src source, field string) (string, bool) {
	switch rules := s.p.cfg.Argo; {
	case rules.SkippedOutputStaysText:
		return "", false
	case rules.SkippedOutputIsEmpty:
		name, isParameter := strings.CutPrefix(field, outputPrefix)
		return "", isParameter && findParameter(s.declaredOutputs(src), name) != nil
	}
	return s.declaredDefault(src, field)
}

// declaredDefault returns the default of a step's output parameter.
func (s *scope) declaredDefault(src source, field string) (string, bool) {
	name, isParameter := strings.CutPrefix(field, outputPrefix)
	if !isParameter {
		return "", false
	}
	output := findParameter(s.declaredOutputs(src), name)
	if output == nil || output.ValueFrom == nil || output.ValueFrom.Default == nil {
		return "", false
	}
	written := string(*output.ValueFrom.Default)
	return s.derive(s.frame, src.name+field, written, func() (string, error) { return expr.Expand(written, s.at(nil, nil).env(name)) }), true
}

// Absent implements expr.Vars. An output that has a default is never absent.
func (s *scope) Absent(variable string) bool {
	for at := range s.outward() {
		src, field, ok := at.findSource(variable)
		if !ok {
			continue
		}
		if src.looped() {
			ok = strings.HasPrefix(field, outputPrefix) && !at.gather(src).ran
		} else {
			ok = strings.HasPrefix(field, "outputs.") && src.node.Phase.Finished() && !result(src.node).Completed()
		}
		if !ok {
			return false
		}
		_, hasValue := at.skippedOutput(src, field)
		return !hasValue
	}
	return false
}

// stepNames returns the variables of the steps that a prefix such as "steps.a." may cover.
func (s *scope) stepNames(prefix string) []string {
	root, rest, _ := strings.Cut(prefix, ".")
	step, field, _ := strings.Cut(rest, ".")
	steps := []string{step}
	if step == "" {
		steps = slices.Sorted(maps.Keys(s.frame.allMembers()))
	}
	var names []string
	for _, step := range steps {
		stem := root + "." + step + "."
		src, _, ok := s.findSource(stem)
		if !ok {
			continue
		}
		for _, f := range stepFields {
			names = append(names, stem+f)
		}
		if s.named != nil {
			names = append(names, artifactNames(stem+outputArtifactPrefix, artifactsOf(s.p.lastAttempt(src.node).Outputs), "")...)
		}
		if !strings.HasPrefix(outputPrefix, field) {
			continue
		}
		for _, name := range s.outputNames(src) {
			names = append(names, stem+outputPrefix+name)
		}
	}
	return names
}

func (s *scope) outputNames(src source) []string {
	var outputs []api.Parameter
	if src.looped() {
		if gathered := s.gather(src); len(gathered.byName) > 0 {
			return slices.Sorted(maps.Keys(gathered.byName))
		}
	}
	if n := s.p.lastAttempt(src.node); n.Outputs != nil {
		outputs = n.Outputs.Parameters
	} else {
		outputs = s.declaredOutputs(src)
	}
	names := make([]string, len(outputs))
	for i, output := range outputs {
		names[i] = output.Name
	}
	return names
}
