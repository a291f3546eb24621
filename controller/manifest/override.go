package manifest

import (
	"encoding/json"
	"maps"
	"slices"
)

// rawObject is a JSON object whose members stay as they were written.
type rawObject map[string]json.RawMessage

// Override returns a Workflow with another entrypoint, unless that is empty, and with
// these values for its parameters. Those that it lacks are added. A document that is too
// malformed to edit is returned as it is, for Lint to explain.
func (d Document) Override(entrypoint string, parameters map[string]string) Document {
	if entrypoint == "" && len(parameters) == 0 {
		return d
	}
	var e editor
	root := e.open(d.JSON)
	spec := e.open(root["spec"])
	if entrypoint != "" {
		spec["entrypoint"] = e.encode(entrypoint)
	}
	if len(parameters) > 0 {
		arguments := e.open(spec["arguments"])
		arguments["parameters"] = e.setParameters(arguments["parameters"], maps.Clone(parameters))
		spec["arguments"] = e.encode(arguments)
	}
	root["spec"] = e.encode(spec)
	if data := e.encode(root); !e.failed {
		d.JSON = data
	}
	return d
}

// editor remembers whether any of its steps failed.
type editor struct{ failed bool }

func (e *editor) decode(data json.RawMessage, v any) {
	if data != nil && json.Unmarshal(data, v) != nil {
		e.failed = true
	}
}

func (e *editor) open(data json.RawMessage) (obj rawObject) {
	e.decode(data, &obj)
	if obj == nil {
		return rawObject{}
	}
	return obj
}

func (e *editor) encode(v any) json.RawMessage {
	data, err := json.Marshal(v)
	e.failed = e.failed || err != nil
	return data
}

// setParameters keeps each parameter in its place, so that faults still map to their lines.
func (e *editor) setParameters(data json.RawMessage, values map[string]string) json.RawMessage {
	var list []rawObject
	e.decode(data, &list)
	for _, param := range list {
		var name string
		e.decode(param["name"], &name)
		if value, ok := values[name]; ok && param != nil {
			param["value"] = e.encode(value)
			delete(param, "valueFrom")
			delete(values, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, rawObject{"name": e.encode(name), "value": e.encode(values[name])})
	}
	return e.encode(list)
}
