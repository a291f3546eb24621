package plan

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const parameterNameRule = "use letters, digits, '_' and '-'"

// checkNames checks the names in a list of parameters. A repeated name goes to ofRepeat, and any other mistake to r.
func checkNames(r, ofRepeat recorder, params []api.Parameter, at fieldPath, valid func(string) bool) {
	seen := make(map[string]bool, len(params))
	for i, param := range params {
		switch name := param.Name; {
		case name == "":
			r.fail(at.index(i), "name is required")
		case !valid(name):
			r.fail(at.index(i).field("name"), "name '%s' is invalid: "+parameterNameRule, name)
		case seen[name]:
			ofRepeat.fail(at.index(i).field("name"), "name '%s' is not unique", name)
		}
		seen[param.Name] = true
	}
}

// checkArgument checks one argument. If valueOptional is set, it need not have a value yet.
func checkArgument(r recorder, param *api.Parameter, at fieldPath, valueOptional bool) {
	from := param.ValueFrom
	if from == nil && param.Value == nil {
		if !valueOptional {
			r.fail(at, "%s.value or %s.valueFrom is required", param.Name, param.Name)
		} else if r.purpose == Draft {
			r.warn(at, "parameter '%s' has no value, so the workflow must be submitted with one", param.Name)
		}
	}
	if from != nil {
		hasSource := from.ConfigMapKeyRef != nil || from.Event != "" || from.Supplied != nil
		if !hasSource || from.Path+from.JSONPath+from.Parameter+from.Expression != "" {
			r.fail(at.field("valueFrom"), "valueFrom only allows: default, configMapKeyRef and supplied")
		}
	}
	switch {
	case param.Enum == nil:
	case len(param.Enum) == 0:
		r.lax().fail(at.field("enum"), "enum should contain at least one value")
	case param.Value == nil:
		if from != nil && !valueOptional {
			r.fail(at, "%s.value is required with enum", param.Name)
		}
	case !slices.Contains(param.Enum, *param.Value) && !hasTag(string(*param.Value)):
		r.fail(at.field("value"), "%s.value should be present in its enum list, and '%s' is not", param.Name, string(*param.Value))
	}
}

// checkSupplied fails on each input of a template that gets no value, either from args or from a default.
func checkSupplied(r recorder, t *Template, args spec.Arguments, at fieldPath) {
	if t.damaged {
		return
	}
	checkArtifactsSupplied(r, t, args.Artifacts, at)
	if len(t.written.Inputs.Parameters) == 0 {
		return
	}
	given := make(map[string]bool, len(args.Parameters))
	for i := range args.Parameters {
		arg := &args.Parameters[i]
		if hasTag(arg.Name) {
			return // It may turn out to supply any input.
		}
		given[arg.Name] = true
		// An argument with no value hides the input's default. checkArgument has already failed on most such arguments.
		reported := arg.ValueFrom == nil && r.purpose != Draft
		if t.signature().inputs[arg.Name] && arg.Value == nil && !readsConfigMap(arg) && !reported {
			r.fail(at, "inputs.parameters.%s was not supplied", arg.Name)
		}
	}
	checkRequired(r, "parameters", t.signature().required, given, at)
}

// checkRequired fails on each required input that is not given. family is "parameters" or "artifacts".
func checkRequired(r recorder, family string, required []string, given map[string]bool, at fieldPath) {
	for _, name := range required {
		if r.full(r.kind) {
			return
		}
		if !given[name] {
			r.fail(at, "inputs.%s.%s was not supplied", family, name)
		}
	}
}

func readsConfigMap(param *api.Parameter) bool {
	return param.ValueFrom != nil && param.ValueFrom.ConfigMapKeyRef != nil
}

func checkInputParameters(r recorder, f *frame) {
	params, at := f.written.Inputs.Parameters, f.at.field("inputs.parameters")
	checkNames(r, r, params, at, isParameterName)
	// A mistake in a default does harm only if a caller relies on the default. That is certain only for the entrypoint.
	for i := range params {
		kind := r.kind
		switch {
		case f.inputValues == nil || f.globals.parameters[params[i].Name]:
			kind = Warning
		case f.Steps != nil || f.DAG != nil:
			kind = r.lax().kind // Argo looks at the default only where a step uses it.
		}
		if kind != Warning || r.warns() {
			f.checkVariables(r.as(kind), &params[i], at.index(i), "name", "description")
		}
	}
}

func checkOutputParameters(r recorder, f *frame) {
	params, at := f.written.Outputs.Parameters, f.at.field("outputs.parameters")
	checkNames(r, r, params, at, isParameterNameWithTags)
	for i := range params {
		param := &params[i]
		if cause := outputFault(param, f.Template.Template); cause != "" && !f.damaged {
			r.fail(at.index(i), "%s", cause)
		}
		f.globals.export(r, "parameters.", param.GlobalName, at.index(i))
	}
}

// outputFault says what is wrong with the source of an output parameter, or returns "".
func outputFault(param *api.Parameter, t *spec.Template) string {
	from, of := param.ValueFrom, t.NodeType()
	switch {
	case from != nil && param.Value != nil:
		return "has both valueFrom and value specified, choose one"
	case param.Value != nil:
		return ""
	case from == nil:
		return "does not have valueFrom or value specified"
	}
	const sources = "choose one of: path, parameter, expression, supplied"
	n := count(from.Path != "", from.JQFilter != "", from.JSONPath != "", from.Parameter != "", from.Expression != "", from.Supplied != nil)
	switch {
	case n == 0:
		return "valueFrom type unspecified. " + sources
	case n > 1:
		return "multiple valueFrom types specified. " + sources
	case t.Resource != nil && from.JQFilter+from.JSONPath == "":
		return "valueFrom.jqFilter or jsonPath must be specified for Resource templates"
	case of == api.TypePod && !t.CallsOut() && from.Path == "":
		return "valueFrom.path must be specified for a template that runs a pod"
	case (of == api.TypeSteps || of == api.TypeDAG) && from.Parameter+from.Expression == "":
		return "valueFrom.parameter or expression must be specified for " + string(of) + " templates"
	}
	return ""
}
