package plan

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const parameterNameRule = "use letters, digits, '_' and '-'"

// checkParameterNames checks a list's names. computed allows tags in them.
func (v *validator) checkParameterNames(params []api.Parameter, at place, computed bool) {
	v.checkNames(params, at, computed, v.kind)
}

// checkNames is checkParameterNames with a kind of fault for a repeated name.
func (v *validator) checkNames(params []api.Parameter, at place, computed bool, repeated Kind) {
	seen := make(map[string]bool, len(params))
	for i, param := range params {
		switch name := param.Name; {
		case name == "":
			v.fail(at.index(i), "name is required")
		case !isParameterName(name) && (!computed || !isParameterName(withoutTags(name))):
			v.fail(at.index(i).field("name"), "name '%s' is invalid: "+parameterNameRule, name)
		case seen[name]:
			v.add(repeated, at.index(i).field("name"), "name '%s' is not unique", name)
		}
		seen[param.Name] = true
	}
}

// checkArgument checks one argument. optional allows it to have no value yet.
func (v *validator) checkArgument(param *api.Parameter, at place, optional bool) {
	from := param.ValueFrom
	if from == nil && param.Value == nil {
		if !optional {
			v.fail(at, "%s.value or %s.valueFrom is required", param.Name, param.Name)
		} else if v.purpose == Draft {
			v.warn(at, "parameter '%s' has no value, so the workflow must be submitted with one", param.Name)
		}
	}
	if from != nil {
		hasSource := from.ConfigMapKeyRef != nil || from.Event != "" || from.Supplied != nil
		if !hasSource || from.Path+from.JSONPath+from.Parameter+from.Expression != "" {
			v.fail(at.field("valueFrom"), "valueFrom only allows: default, configMapKeyRef and supplied")
		}
	}
	switch {
	case param.Enum == nil:
	case len(param.Enum) == 0:
		v.tolerate(at.field("enum"), "enum should contain at least one value")
	case param.Value == nil:
		if from != nil && !optional {
			v.fail(at, "%s.value is required with enum", param.Name)
		}
	case !slices.Contains(param.Enum, *param.Value) && !hasTag(string(*param.Value)):
		v.fail(at.field("value"), "%s.value should be present in its enum list, and '%s' is not", param.Name, string(*param.Value))
	}
}

// checkSupplied reports each input of a template that neither args nor a default gives a value.
func (v *validator) checkSupplied(t *Template, args spec.Arguments, at place, kind Kind) {
	if t.damaged {
		return
	}
	if v.checkArtifactsSupplied(t, args, at, kind); len(t.written.Inputs.Parameters) == 0 {
		return
	}
	given := make(map[string]bool, len(args.Parameters))
	for i := range args.Parameters {
		arg := &args.Parameters[i]
		if hasTag(arg.Name) {
			return // It may turn out to be any input's.
		}
		given[arg.Name] = true
		// An argument with no value hides the input's default. checkArgument reports it, unless it may come later.
		reported := arg.ValueFrom == nil && v.purpose != Draft
		if t.parameters().inputs[arg.Name] && arg.Value == nil && !readsConfigMap(arg) && !reported {
			v.add(kind, at, "inputs.parameters.%s was not supplied", arg.Name)
		}
	}
	for _, name := range t.parameters().required {
		if v.full(kind) {
			return
		}
		if !given[name] {
			v.add(kind, at, "inputs.parameters.%s was not supplied", name)
		}
	}
}

func readsConfigMap(param *api.Parameter) bool {
	return param.ValueFrom != nil && param.ValueFrom.ConfigMapKeyRef != nil
}

func (v *validator) checkInputs(f *frame) {
	params := f.written.Inputs.Parameters
	if len(params) == 0 {
		return
	}
	at := f.at.field("inputs.parameters")
	v.checkParameterNames(params, at, false)
	// A default matters only to a caller that does not replace it, and only the entrypoint's caller is known.
	for i := range params {
		kind := v.kind
		switch {
		case f.constants == nil || v.globals.parameters[params[i].Name]:
			kind = Warning
		case f.Steps != nil || f.DAG != nil:
			kind = v.unchecked() // Argo looks at it only where a step uses it.
		}
		if kind != Warning || v.warns() {
			v.as(kind, func() { v.checkVariables(f, &params[i], at.index(i), "name", "description") })
		}
	}
}

func (v *validator) checkOutputs(f *frame) {
	params := f.written.Outputs.Parameters
	if len(params) == 0 {
		return
	}
	at := f.at.field("outputs.parameters")
	v.checkParameterNames(params, at, true)
	for i := range params {
		param := &params[i]
		if cause := outputFault(param, f.Template.Template); cause != "" && !f.damaged {
			v.fail(at.index(i), "%s", cause)
		}
		v.export("parameters.", param.GlobalName, at.index(i))
	}
}

// export notes an output's globalName, if it has one.
func (v *validator) export(family, name string, output place) {
	switch {
	case hasTag(name):
		v.globals.exportsAny = true
	case isParameterName(name):
		v.globals.exports[family+name] = true
	case name != "":
		v.fail(output.field("globalName"), "globalName '%s' is invalid: "+parameterNameRule, name)
	}
}

// outputFault says what is wrong with where an output comes from, if anything.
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
	switch n := count(from.Path != "", from.JQFilter != "", from.JSONPath != "", from.Parameter != "", from.Expression != "", from.Supplied != nil); {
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
