package vars

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// parameterValue looks up one workflow parameter, or all of them as JSON.
func (s *Scope) parameterValue(name string) (string, bool) {
	parameters := s.src.Plan.Spec.Arguments.Parameters
	if parameter := values.Find(parameters, name); parameter != nil {
		if value, ok := s.src.Cache.parameters[name]; ok {
			return value, true
		}
		written := ownValue(parameter)
		return s.specValue("parameters."+name, values.Text(written)), written != nil
	}
	if name != "" && name != "json" {
		return "", false
	}
	all := slices.Clone(parameters)
	for i, parameter := range all {
		if parameter.Value != nil {
			all[i].Value = new(api.Text(s.specValue("parameters."+parameter.Name, values.Text(parameter.Value))))
		}
	}
	return values.JSON(all), true
}

// WorkflowArguments passes on every argument of the workflow under its own name.
func WorkflowArguments(workflow *spec.Workflow) spec.Arguments {
	arguments := spec.Arguments{Artifacts: workflow.Arguments.Artifacts}
	for _, parameter := range workflow.Arguments.Parameters {
		tag := api.Text("{{workflow.parameters." + parameter.Name + "}}")
		arguments.Parameters = append(arguments.Parameters, api.Parameter{Name: parameter.Name, Value: &tag})
	}
	return arguments
}

// A workflow parameter from a ConfigMap is read when the workflow starts, and again when it is retried. The value
// is kept in the status, so that every step sees the same, whoever runs it. Argo's CRDs prune status fields
// that they do not know, so it is stored as an input of a template that nothing can call.
const storedParameters = "oarlock.dev/parameters"

// maxStoredParameters bounds those values in all. One that does not fit is read in every reconcile, as Argo reads them all.
const maxStoredParameters = 128 << 10

type parameterTemplate struct {
	Name   string     `json:"name"`
	Inputs api.Inputs `json:"inputs"`
}

// Fetched is what FetchParameters has found to have changed.
type Fetched struct {
	// NewValues says that whatever was expanded with the old values is out of date.
	NewValues bool
	// StoredTemplates, unless it is nil, must replace that of the workflow's status.
	StoredTemplates map[string]json.RawMessage
}

// FetchParameters gives each workflow parameter that comes from a ConfigMap its value. A workflow that is starting, or
// starting again, does not use the stored values.
func (src *Sources) FetchParameters(starting bool) (Fetched, flow.Result) {
	parameters, templates := src.Plan.Spec.Arguments.Parameters, src.Workflow.Status.StoredTemplates
	if !slices.ContainsFunc(parameters, fromConfigMap) {
		return Fetched{}, flow.Done
	}
	stored, next := parameterTemplate{Name: storedParameters}, parameterTemplate{Name: storedParameters}
	_ = json.Unmarshal(templates[storedParameters], &stored) // What cannot be decoded is read again.
	before, room := src.Cache.parameters, maxStoredParameters
	src.Cache.parameters = map[string]string{}
	for _, parameter := range parameters {
		if !fromConfigMap(parameter) {
			continue
		}
		var value string
		var r flow.Result
		if kept := values.Find(stored.Inputs.Parameters, parameter.Name); kept != nil && !starting {
			value = values.Text(kept.Value)
		} else if value, r = src.readParameter(parameter); !r.IsDone() {
			src.Cache.parameters = before
			return Fetched{}, r
		}
		// The value is in view at once, since it may name the next one's ConfigMap.
		src.Cache.parameters[parameter.Name] = value
		if len(value) <= room {
			room -= len(value)
			next.Inputs.Parameters = append(next.Inputs.Parameters, api.Parameter{Name: parameter.Name, Value: new(api.Text(value))})
		}
	}
	fetched := Fetched{NewValues: !maps.Equal(before, src.Cache.parameters)}
	if !reflect.DeepEqual(stored, next) {
		fetched.StoredTemplates = map[string]json.RawMessage{}
		maps.Copy(fetched.StoredTemplates, templates)
		fetched.StoredTemplates[storedParameters] = json.RawMessage(values.JSON(next))
	}
	return fetched, flow.Done
}

func fromConfigMap(parameter api.Parameter) bool {
	return parameter.Value == nil && parameter.ValueFrom != nil && parameter.ValueFrom.ConfigMapKeyRef != nil
}

func (src *Sources) readParameter(parameter api.Parameter) (string, flow.Result) {
	from, err := expr.ExpandTree(parameter.ValueFrom, src.InSpec().Env(parameter.Name))
	if err != nil {
		return "", flow.Failed(err)
	}
	value, r := src.ConfigMaps.Parameter(from)
	return value, r.Wrap("failed to set global parameter " + parameter.Name + ": ")
}
