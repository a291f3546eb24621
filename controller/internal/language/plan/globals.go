package plan

import (
	"cmp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// globals describes the variables under "workflow.", which every template can read.
type globals struct {
	parameters, labels, annotations map[string]bool
	// values holds the arguments whose values are written in the spec, by the names of their variables.
	values expr.Map
	// meter bounds the text that frame.constant makes of those values. Past its limit they count as unknown.
	meter expr.Meter
	// anyParameter is set if the list of parameters may be incomplete, as in a shared template, whose workflows may
	// bring their own.
	anyParameter bool
	priority     bool
	// failures says that workflow.failures exists. It is set once all that the entrypoint calls has been checked, if
	// the workflow has a handler that could read it.
	failures bool

	// exports holds the globalNames seen so far, as parameters.NAME or artifacts.NAME. exportsAny is set if a tag
	// computes one.
	exports    map[string]bool
	exportsAny bool
	// imports holds each use of a global output. They are checked last, when all exports are known.
	imports []importedOutput
}

type importedOutput struct {
	name string
	at   fieldPath
	kind Kind
}

func newGlobals(p *Plan, wf *api.Workflow, purpose Purpose) *globals {
	g := &globals{
		parameters: map[string]bool{}, labels: map[string]bool{}, annotations: map[string]bool{}, exports: map[string]bool{},
		values: expr.Map{}, meter: expr.Meter{Limit: maxConstantWork},
		anyParameter: purpose == Shared || p.layers.damaged,
		priority:     p.Spec.Priority != nil,
		failures:     purpose == Shared,
	}
	for _, param := range p.Spec.Arguments.Parameters {
		g.parameters[param.Name] = true
		if param.Value != nil {
			g.values["workflow.parameters."+param.Name] = string(*param.Value)
		}
	}
	addKeys(g.labels, wf.Labels, p.unsaved.metadata.Labels)
	addKeys(g.annotations, wf.Annotations, p.unsaved.metadata.Annotations)
	if meta := p.Spec.WorkflowMetadata; meta != nil {
		addKeys(g.labels, meta.Labels)
		addKeys(g.labels, meta.LabelsFrom)
		addKeys(g.annotations, meta.Annotations)
	}
	return g
}

func addKeys[V any](set map[string]bool, from ...map[string]V) {
	for _, m := range from {
		for key := range m {
			set[key] = true
		}
	}
}

var plainGlobals = []string{
	"name", "namespace", "uid", "serviceAccountName", "mainEntrypoint", "status", "duration", "scheduledTime", "creationTimestamp",
}

// has reports whether workflow.NAME exists. It does not cover workflow.outputs, which checkImports does.
func (g *globals) has(name string) bool {
	family, key, hasKey := strings.Cut(name, ".")
	whole := !hasKey || key == "json"
	switch family {
	case "parameters":
		return g.anyParameter || g.parameters[key] || whole && len(g.parameters) > 0
	case "labels":
		return whole || g.labels[key] || isControllerKey(key)
	case "annotations":
		return whole || g.annotations[key] || isControllerKey(key)
	case "creationTimestamp", "scheduledTime":
		return true
	case "priority":
		return g.priority && !hasKey
	case "failures":
		return g.failures && !hasKey
	}
	return slices.Contains(plainGlobals, name)
}

// isControllerKey is true of the labels and annotations that are added on submission or start.
func isControllerKey(key string) bool { return strings.HasPrefix(key, "workflows.argoproj.io/") }

// entrypointInputs returns the values of the entrypoint's inputs, as far as they are known before the workflow runs.
func (g *globals) entrypointInputs(t *Template) expr.Map {
	inputs := expr.Map{}
	for _, param := range t.Inputs.Parameters {
		if value, given := g.values["workflow.parameters."+param.Name]; given {
			inputs["inputs.parameters."+param.Name] = value
		} else if own := cmp.Or(param.Value, param.Default); own != nil && !g.parameters[param.Name] {
			inputs["inputs.parameters."+param.Name] = string(*own)
		}
	}
	return inputs
}

// export checks and notes an output's globalName, if it has one. family is "parameters." or "artifacts.".
func (g *globals) export(r recorder, family, name string, output fieldPath) {
	switch {
	case hasTag(name):
		g.exportsAny = true
	case isParameterName(name):
		g.exports[family+name] = true
	case name != "":
		r.fail(output.field("globalName"), "globalName '%s' is invalid: "+parameterNameRule, name)
	}
}

// checkImports records a fault for each variable under workflow.outputs that no template exports.
func (g *globals) checkImports(r recorder) {
	for _, use := range g.imports {
		if !g.exportsAny && !g.exports[use.name] && !r.full(use.kind) {
			family, name, _ := strings.Cut(use.name, ".")
			var others []string
			for export := range g.exports {
				if other, alike := strings.CutPrefix(export, family+"."); alike && len(others) <= maxCandidates {
					others = append(others, other)
				}
			}
			r.add(use.kind, use.at, "failed to resolve {{workflow.outputs.%s}}: no output has that globalName%s",
				use.name, hint(name, slices.Values(others)))
		}
	}
}
