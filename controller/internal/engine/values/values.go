// Package values reads the parameters and outputs that nodes and templates hold. It has only plain functions.
package values

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
)

// Text returns a value, or "" for none.
func Text(t *api.Text) string {
	if t == nil {
		return ""
	}
	return string(*t)
}

// IsTrue reports whether an optional flag is set.
func IsTrue(flag *bool) bool { return flag != nil && *flag }

// Find returns the parameter with the given name, or nil.
func Find(parameters []api.Parameter, name string) *api.Parameter {
	for i := range parameters {
		if parameters[i].Name == name {
			return &parameters[i]
		}
	}
	return nil
}

// Parameters returns the parameters among outputs, which may be nil.
func Parameters(outputs *api.Outputs) []api.Parameter {
	return cmp.Or(outputs, &api.Outputs{}).Parameters
}

// Artifacts returns the artifacts among outputs, which may be nil.
func Artifacts(outputs *api.Outputs) []storage.Artifact {
	return cmp.Or(outputs, &api.Outputs{}).Artifacts
}

// WithDefaults fills in the outputs of a Suspend node that nobody supplied. The error names one that has no default.
func WithDefaults(outputs *api.Outputs) (_ *api.Outputs, err error) {
	if outputs == nil {
		return nil, nil
	}
	filled := *outputs
	filled.Parameters = slices.Clone(outputs.Parameters)
	for i, output := range filled.Parameters {
		switch from := output.ValueFrom; {
		case from == nil || from.Supplied == nil:
		case from.Default == nil:
			err = fmt.Errorf("raw output parameter '%s' has not been set and does not have a default value", output.Name)
		default:
			filled.Parameters[i].Value, filled.Parameters[i].ValueFrom = from.Default, nil
		}
	}
	return &filled, err
}

// OutputsOf returns a node's outputs as later steps see them. A client that resumes one
// node by selector finishes it without filling in its defaults.
func OutputsOf(n *api.Node) *api.Outputs {
	if n.Phase != api.Succeeded || n.Type != api.TypeSuspend {
		return n.Outputs
	}
	outputs, _ := WithDefaults(n.Outputs) // One with no default fails whoever reads it.
	return outputs
}

// JSON encodes a value that is known to have an encoding.
func JSON(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

// Excerpt keeps a value from swamping the message that quotes it.
func Excerpt(value string) string {
	const limit = 512
	if len(value) <= limit {
		return value
	}
	return strings.ToValidUTF8(value[:limit], "") + "..."
}
