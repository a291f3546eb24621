package vars

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// stepFields are the variables that every step or task may have, besides its output parameters.
var stepFields = []string{
	"id", "status", "exitCode", "ip", "startedAt", "finishedAt", "hostNodeName", "outputs.result", "outputs.parameters",
}

// stepRef is a step or task, as a variable refers to it.
type stepRef struct {
	*calls.Member
	// name is the name of the step's node, which a step that loops does not have.
	name string
	// node gives the step's status: its own node, or its loop's group.
	node *api.Node
	// subject says that a hook is looking at the step that it hooks.
	subject bool
}

// memberRoot is the first word of the variables of a frame's steps or tasks.
func memberRoot(f *calls.Frame) string {
	if f.Call.Template.NodeType() == api.TypeDAG {
		return "tasks"
	}
	return "steps"
}

// findStep splits a variable such as steps.a.status, and finds its step if that has begun.
func (s *Scope) findStep(variable string) (ref stepRef, field string, ok bool) {
	root, rest, _ := strings.Cut(variable, ".")
	name, field, _ := strings.Cut(rest, ".")
	step := statustext.WithoutNumber(name)
	isItem := step != name
	if isItem {
		// An item goes by its node's name, whose label may hold dots but no parenthesis.
		name, field, _ = strings.Cut(rest, ").")
		name += ")"
	}
	f, g := s.frame, s.src.Graph
	if s.view == withoutSteps || f == nil || root != memberRoot(f) {
		return ref, "", false
	}
	if ref.Member, ok = f.Members()[step]; !ok {
		return ref, "", false
	}
	if s.isHook() && s.call.Subject.Step == ref.Step && (!isItem || name == s.call.Subject.DisplayName()) {
		ref.name, ref.node, ref.subject = s.call.Subject.Name, g.Get(s.call.Subject.ID), true
		return ref, field, true
	}
	within := f.Name
	if root == "steps" {
		within = statustext.GroupName(f.Name, ref.Group)
	}
	ref.name = statustext.MemberName(within, name)
	ref.node = g.Named(ref.name)
	if ref.node == nil && root == "steps" && ref.Step.Loops() && !isItem {
		ref.node = g.Named(within)
	}
	return ref, field, ref.node != nil
}

// looped reports whether the reference stands for all the items of a loop, even of an empty one.
func (ref stepRef) looped() bool {
	n := ref.node
	return n.Type == api.TypeStepGroup || n.Type == api.TypeTaskGroup || n.Phase == api.Skipped && statustext.EmptyLoop.Is(n.Message)
}

// stepValue looks up a variable under "steps." or "tasks.".
func (s *Scope) stepValue(variable string) (string, bool) {
	ref, field, ok := s.findStep(variable)
	if !ref.subject || field != "status" {
		s.reads |= readVolatile
	}
	if !ok {
		return "", false
	}
	n := s.src.Graph.LastAttempt(ref.node)
	switch earlier := ref.subject && s.view == subjectRunning; {
	case field == "status" && earlier:
		return string(api.Running), true
	case field == "status" && ref.subject:
		return string(ref.node.Phase), true
	case !strings.HasPrefix(field, "outputs.") && field != "exitCode":
		return nodeValue(n, field)
	case earlier:
		return "", false
	case ref.looped():
		return s.loopOutput(ref, field)
	case strings.HasPrefix(field, outputArtifactPrefix):
		return s.artifactValue(variable, values.Artifacts(n.Outputs), field[len(outputArtifactPrefix):])
	case n.Outputs == nil && !graph.EffectivePhase(n).Completed() && n.Phase.Finished():
		return s.skippedOutput(ref, field)
	}
	return outputValue(values.OutputsOf(n), field)
}

func nodeValue(n *api.Node, field string) (string, bool) {
	var value string
	switch field {
	case "id":
		value = n.ID
	case "status":
		value = string(graph.EffectivePhase(n))
	case "ip":
		value = n.PodIP
	case "hostNodeName":
		value = n.HostNodeName
	case "startedAt":
		return flow.Timestamp(n.StartedAt.Time), !n.StartedAt.IsZero()
	case "finishedAt":
		return flow.Timestamp(n.FinishedAt.Time), !n.FinishedAt.IsZero()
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
	name, isParameter := strings.CutPrefix(field, OutputPrefix)
	output := values.Find(outputs.Parameters, name)
	if !isParameter || output == nil {
		return "", false
	}
	return values.Text(output.Value), output.Value != nil
}

// declaredOutputs returns the output parameters that a step's template promises.
func (s *Scope) declaredOutputs(ref stepRef) []api.Parameter {
	step := ref.Step
	if n := ref.node; n.TemplateName != "" || n.TemplateRef != nil {
		step = &spec.Step{Name: step.Name, Template: n.TemplateName, TemplateRef: n.TemplateRef}
	}
	template, _, _ := s.src.Plan.Resolve(s.frame.TemplateScope(), step, calls.FrozenOnly)
	if template == nil {
		return nil
	}
	return template.Outputs.Parameters
}

// skippedOutput returns what an output is when its step did not run. Versions of Argo differ on that.
func (s *Scope) skippedOutput(ref stepRef, field string) (string, bool) {
	switch rules := s.src.Argo; {
	case rules.SkippedOutputStaysText:
		return "", false
	case rules.SkippedOutputIsEmpty:
		name, isParameter := strings.CutPrefix(field, OutputPrefix)
		return "", isParameter && values.Find(s.declaredOutputs(ref), name) != nil
	}
	return s.declaredDefault(ref, field)
}

// declaredDefault returns the default of a step's output parameter.
func (s *Scope) declaredDefault(ref stepRef, field string) (string, bool) {
	name, isParameter := strings.CutPrefix(field, OutputPrefix)
	if !isParameter {
		return "", false
	}
	output := values.Find(s.declaredOutputs(ref), name)
	if output == nil || output.ValueFrom == nil || output.ValueFrom.Default == nil {
		return "", false
	}
	written := string(*output.ValueFrom.Default)
	expand := func() (string, error) { return expr.Expand(written, s.at(nil, nil).Env(name)) }
	return s.derive(s.frame, ref.name+field, written, expand), true
}

// Absent implements expr.Vars. An output that has a default is never absent.
func (s *Scope) Absent(variable string) bool {
	for at := range s.outward() {
		ref, field, ok := at.findStep(variable)
		if !ok {
			continue
		}
		if ref.looped() {
			ok = strings.HasPrefix(field, OutputPrefix) && !gather(at.src.Graph, ref).Ran
		} else {
			ok = strings.HasPrefix(field, "outputs.") && ref.node.Phase.Finished() && !graph.EffectivePhase(ref.node).Completed()
		}
		if !ok {
			return false
		}
		_, hasValue := at.skippedOutput(ref, field)
		return !hasValue
	}
	return false
}

// stepNames returns the variables of the steps that a prefix such as "steps.a." may cover.
func (s *Scope) stepNames(prefix string) []string {
	root, rest, _ := strings.Cut(prefix, ".")
	step, field, _ := strings.Cut(rest, ".")
	steps := []string{step}
	if step == "" {
		steps = slices.Sorted(maps.Keys(s.frame.Members()))
	}
	var names []string
	for _, step := range steps {
		stem := root + "." + step + "."
		ref, _, ok := s.findStep(stem)
		if !ok {
			continue
		}
		for _, f := range stepFields {
			names = append(names, stem+f)
		}
		if s.artifacts != nil {
			artifacts := values.Artifacts(s.src.Graph.LastAttempt(ref.node).Outputs)
			names = append(names, artifactNames(stem+outputArtifactPrefix, artifacts, "")...)
		}
		if !strings.HasPrefix(OutputPrefix, field) {
			continue
		}
		for _, name := range s.outputNames(ref) {
			names = append(names, stem+OutputPrefix+name)
		}
	}
	return names
}

func (s *Scope) outputNames(ref stepRef) []string {
	var outputs []api.Parameter
	if ref.looped() {
		if gathered := gather(s.src.Graph, ref); len(gathered.ByName) > 0 {
			return slices.Sorted(maps.Keys(gathered.ByName))
		}
	}
	if n := s.src.Graph.LastAttempt(ref.node); n.Outputs != nil {
		outputs = n.Outputs.Parameters
	} else {
		outputs = s.declaredOutputs(ref)
	}
	names := make([]string, len(outputs))
	for i, output := range outputs {
		names[i] = output.Name
	}
	return names
}

// loopOutput looks up an output of a whole loop, which is a list of its items' outputs.
func (s *Scope) loopOutput(ref stepRef, field string) (string, bool) {
	g := gather(s.src.Graph, ref)
	switch field {
	case "outputs.result":
		if g.BadResult != nil {
			s.fault = g.BadResult
		}
		return g.Results, g.BadResult == nil
	case "outputs.parameters":
		return g.Parameters, true
	}
	name, isParameter := strings.CutPrefix(field, OutputPrefix)
	if !isParameter {
		return "", false
	}
	if list, ok := g.ByName[name]; ok {
		return list, true
	}
	if value, ok := s.declaredDefault(ref, field); ok && !g.Ran {
		return value, true
	}
	return "[]", values.Find(s.declaredOutputs(ref), name) != nil
}

// gather returns the outputs of a loop, and keeps them once they cannot change.
func gather(nodes graph.View, ref stepRef) *calls.LoopOutputs {
	if ref.Gathered != nil {
		return ref.Gathered
	}
	g := &calls.LoopOutputs{ByName: map[string]string{}}
	results, parameters, byName := []json.RawMessage{}, []map[string]string{}, map[string][]string{}
	allFinished := ref.node.Phase.Finished()
	for _, n := range nodes.Numbered(ref.node, ref.name) {
		allFinished = allFinished && n.Phase.Finished()
		g.Ran = g.Ran || graph.EffectivePhase(n) != api.Skipped
		if graph.EffectivePhase(n) != api.Succeeded || n.Outputs == nil {
			continue
		}
		own := map[string]string{}
		for _, output := range values.OutputsOf(n).Parameters {
			own[output.Name] = values.Text(output.Value)
			byName[output.Name] = append(byName[output.Name], values.Text(output.Value))
		}
		if len(own) > 0 {
			parameters = append(parameters, own)
		}
		switch printed := n.Outputs.Result; {
		case printed == nil:
		case json.Valid([]byte(*printed)):
			results = append(results, json.RawMessage(*printed))
		case g.BadResult == nil:
			excerpt := values.Excerpt(*printed)
			g.BadResult = fmt.Errorf("the results of a loop must be JSON, and that of %s is not: %s", n.DisplayName, excerpt)
		}
	}
	g.Results, g.Parameters = values.JSON(results), values.JSON(parameters)
	for name, list := range byName {
		g.ByName[name] = listOfValues(list)
	}
	if allFinished {
		ref.Gathered = g
	}
	return g
}

// listOfValues is a JSON list of strings, or of objects and lists if every value is one.
func listOfValues(list []string) string {
	decoded := make([]any, len(list))
	for i, value := range list {
		trimmed := strings.TrimSpace(value)
		if !strings.HasPrefix(trimmed, "{") && !strings.HasPrefix(trimmed, "[") || !json.Valid([]byte(value)) {
			return values.JSON(list)
		}
		decoder := json.NewDecoder(strings.NewReader(value))
		decoder.UseNumber()
		_ = decoder.Decode(&decoded[i]) // It is valid.
	}
	return values.JSON(decoded)
}
