package plan

import (
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// globals are the variables under "workflow.".
type globals struct {
	parameters, labels, annotations map[string]bool
	// values holds the parameters whose values are written out, by their variables' names.
	values expr.Map
	// anyParameter is set for a shared template, whose workflows may bring their own.
	anyParameter bool
	priority     bool
	// failures is set outside the reach of the entrypoint, if there is a handler to read it.
	failures bool

	// exports are the globalNames seen so far, as parameters.NAME or artifacts.NAME, and exportsAny is set if a tag computes one.
	exports    map[string]bool
	exportsAny bool
	// imports wait until all exports are known.
	imports []importedOutput
}

type importedOutput struct {
	name string
	at   place
	kind Kind
}

func newGlobals(p *Plan, wf *api.Workflow, purpose Purpose) *globals {
	g := &globals{
		parameters: map[string]bool{}, labels: map[string]bool{}, annotations: map[string]bool{}, exports: map[string]bool{},
		values:       expr.Map{},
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

// has reports whether workflow.NAME exists. It knows nothing of outputs.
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

// checkExports reports each variable under workflow.outputs that no template exports.
func (v *validator) checkExports() {
	g := v.globals
	for _, use := range g.imports {
		if !g.exportsAny && !g.exports[use.name] && !v.full(use.kind) {
			family, name, _ := strings.Cut(use.name, ".")
			var others []string
			for export := range g.exports {
				if other, alike := strings.CutPrefix(export, family+"."); alike && len(others) <= maxCandidates {
					others = append(others, other)
				}
			}
			v.add(use.kind, use.at, "failed to resolve {{workflow.outputs.%s}}: no output has that globalName%s", use.name, hint(name, slices.Values(others)))
		}
	}
}
