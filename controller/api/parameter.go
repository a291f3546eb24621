package api

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/parse/intern"
)

// Inputs are what a template takes, or what a node was given.
type Inputs struct {
	Parameters []Parameter        `json:"parameters,omitempty"`
	Artifacts  []storage.Artifact `json:"artifacts,omitempty"`
}

// Outputs are what a template promises, or what a node produced.
type Outputs struct {
	Parameters []Parameter        `json:"parameters,omitempty"`
	Artifacts  []storage.Artifact `json:"artifacts,omitempty"`
	Result     *string            `json:"result,omitempty"`
	ExitCode   *string            `json:"exitCode,omitempty"`
}

// Parameter is a named value. A nil Value is absent, which is not the empty string.
type Parameter struct {
	Name        string     `json:"name"`
	Default     *Text      `json:"default,omitempty"`
	Value       *Text      `json:"value,omitempty"`
	ValueFrom   *ValueFrom `json:"valueFrom,omitempty"`
	GlobalName  string     `json:"globalName,omitempty"`
	Enum        []Text     `json:"enum,omitempty"`
	Description *Text      `json:"description,omitempty"`
}

// ValueFrom says where a parameter's value comes from.
type ValueFrom struct {
	Path            string                       `json:"path,omitempty"`
	JSONPath        string                       `json:"jsonPath,omitempty"`
	JQFilter        string                       `json:"jqFilter,omitempty"`
	Event           string                       `json:"event,omitempty"`
	Parameter       string                       `json:"parameter,omitempty"`
	Supplied        *struct{}                    `json:"supplied,omitempty"`
	ConfigMapKeyRef *corev1.ConfigMapKeySelector `json:"configMapKeyRef,omitempty"`
	Default         *Text                        `json:"default,omitempty"`
	Expression      string                       `json:"expression,omitempty"`
}

// Text is a string that may be written as a JSON string, number or boolean.
// A number keeps its digits, and an exponent is written out.
type Text string

// UnmarshalJSON accepts any JSON scalar.
func (t *Text) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"', 'n':
		err := json.Unmarshal(data, (*string)(t))
		*t = intern.Long(*t)
		return err
	case '{':
		return &json.UnmarshalTypeError{Value: "object", Type: reflect.TypeFor[string]()}
	case '[':
		return &json.UnmarshalTypeError{Value: "array", Type: reflect.TypeFor[string]()}
	}
	*t = Text(data)
	if bytes.ContainsAny(data, "eE") {
		if number, err := strconv.ParseFloat(string(data), 64); err == nil {
			*t = Text(strconv.FormatFloat(number, 'f', -1, 64))
		}
	}
	return nil
}
