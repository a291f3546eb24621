// Package yamltext reads YAML that a tenant wrote, such as a podSpecPatch or a ConfigMap's value.
//
// The YAML library bounds how many aliases a text has, but not the bytes that they stand for. [ToJSON] bounds
// the text with its aliases expanded, and the number of values that its reader then has to decode.
package yamltext

import (
	"bytes"
	"encoding/json"
	"fmt"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/internal/parse/jsonsize"
)

const (
	// MaxSize is what etcd stores of a whole object.
	MaxSize = 1536 << 10
	// valueOverhead is counted for each key and value, so that empty ones add up too.
	valueOverhead = 16
	maxValues     = 50_000
)

var (
	errTooLarge      = fmt.Errorf("it is over the limit of %d KiB, with its aliases expanded", MaxSize>>10)
	errTooManyValues = fmt.Errorf("it is over the limit of %d values", maxValues)
)

// ToJSON converts YAML, and returns JSON as it is.
func ToJSON(text []byte) (data []byte, err error) {
	if len(text) > MaxSize {
		return nil, errTooLarge
	}
	// JSON is not quite YAML: it may hold escapes and characters that YAML refuses.
	data = text
	if !json.Valid(text) {
		if data, err = convert(text); err != nil {
			return nil, err
		}
	}
	if jsonsize.Of(data).Values > maxValues {
		return nil, errTooManyValues
	}
	return data, nil
}

func convert(text []byte) ([]byte, error) {
	if bytes.ContainsRune(text, '*') {
		var root yamlv3.Node
		if err := yamlv3.Unmarshal(text, &root); err != nil {
			return nil, err
		}
		if roomAfter(&root, MaxSize) < 0 {
			return nil, errTooLarge
		}
	}
	return yaml.YAMLToJSON(text)
}

// roomAfter takes a node's expanded size from room, and stops once none is left.
func roomAfter(n *yamlv3.Node, room int) int {
	room -= valueOverhead + len(n.Value)
	if room >= 0 && n.Alias != nil {
		return roomAfter(n.Alias, room)
	}
	for i := 0; i < len(n.Content) && room >= 0; i++ {
		room = roomAfter(n.Content[i], room)
	}
	return room
}
