package clientedit

import (
	"encoding/json"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

// rawSpec is a spec of which a client edits a field or two.
type rawSpec map[string]json.RawMessage

func editSpec(spec *json.RawMessage, edit func(rawSpec)) {
	var fields rawSpec
	if json.Unmarshal(*spec, &fields) == nil { // There may be no stored spec.
		edit(fields)
		*spec = mustMarshal(fields)
	}
}

// ShutDown edits wf as `argo stop` or `argo terminate` does. The strategy is Stop or Terminate.
func ShutDown(wf *api.Workflow, strategy string) error {
	if wf.Status.Phase.Completed() {
		return ErrRefused
	}
	editSpec(&wf.Spec, func(s rawSpec) { s["shutdown"] = mustMarshal(strategy) })
	return nil
}

func (s rawSpec) clearShutdown() { delete(s, "shutdown") }

func (s rawSpec) clearZeroDeadline() {
	if string(s["activeDeadlineSeconds"]) == "0" {
		delete(s, "activeDeadlineSeconds")
	}
}

// override sets a workflow parameter, given as NAME=VALUE.
func (s rawSpec) override(parameter string) {
	name, value, given := strings.Cut(parameter, "=")
	if !given {
		return
	}
	var arguments api.Inputs
	_ = json.Unmarshal(s["arguments"], &arguments) // There may be none.
	others := slices.DeleteFunc(arguments.Parameters, func(p api.Parameter) bool { return p.Name == name })
	arguments.Parameters = slices.Insert(others, 0, api.Parameter{Name: name, Value: new(api.Text(value))})
	s["arguments"] = mustMarshal(arguments)
}

// takeParameters replaces all the workflow parameters with another spec's.
func (s rawSpec) takeParameters(from rawSpec) {
	var arguments, other api.Inputs
	_, _ = json.Unmarshal(s["arguments"], &arguments), json.Unmarshal(from["arguments"], &other) // There may be none.
	arguments.Parameters = other.Parameters
	s["arguments"] = mustMarshal(arguments)
}

// mustMarshal is for values that were JSON a moment ago.
func mustMarshal(v any) json.RawMessage {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
