package schema

import (
	"bytes"
	"encoding/json"
)

// node is a schema of draft 7, which yaml-language-server reads.
type node struct {
	Draft       string `json:"$schema,omitempty"`
	Comment     string `json:"$comment,omitempty"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`

	Ref      string    `json:"$ref,omitempty"`
	Type     []string  `json:"type,omitempty"`
	Enum     []*string `json:"enum,omitempty"`
	Pattern  string    `json:"pattern,omitempty"`
	Examples []string  `json:"examples,omitempty"`

	Required   []string         `json:"required,omitempty"`
	Properties map[string]*node `json:"properties,omitempty"`
	// Additional is false or a *node.
	Additional any   `json:"additionalProperties,omitempty"`
	Items      *node `json:"items,omitempty"`

	AllOf []*node `json:"allOf,omitempty"`
	If    *node   `json:"if,omitempty"`
	Then  *node   `json:"then,omitempty"`
	Else  *node   `json:"else,omitempty"`

	Definitions map[string]*node `json:"definitions,omitempty"`
}

// ofType also admits null, which decodes as if the field were absent.
func ofType(types ...string) *node { return &node{Type: append(types, "null")} }

func oneOf(values ...string) *node {
	n := &node{}
	for _, value := range values {
		n.Enum = append(n.Enum, &value)
	}
	return n
}

// choice admits the values, null, and any string that matches a pattern.
func choice[T ~string](values []T, orPattern string) *node {
	n := ofType("string")
	// An editor completes an empty value from the examples, and not from an enum under else.
	for _, value := range values {
		n.Examples = append(n.Examples, string(value))
	}
	n.If, n.Else = &node{Type: []string{"string"}, Pattern: orPattern}, oneOf(n.Examples...)
	n.Else.Enum = append(n.Else.Enum, nil)
	return n
}

// whenKind applies a schema to the objects whose kind fits another.
func whenKind(kind, then *node) *node {
	return &node{If: &node{Type: []string{"object"}, Required: []string{"kind"}, Properties: map[string]*node{"kind": kind}}, Then: then}
}

func (n *node) encode() ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(n)
	return out.Bytes(), err
}
