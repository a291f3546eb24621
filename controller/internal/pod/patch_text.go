package pod

import (
	"bytes"
	"encoding/json"
	"fmt"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

const (
	// maxPatchSize is what etcd stores of a whole pod.
	maxPatchSize = 1536 << 10
	// valueOverhead is counted for each key and value, so that empty ones add up too.
	valueOverhead = 16
)

var errPatchTooLarge = fmt.Errorf("it is over the limit of %d KiB, with its aliases expanded", maxPatchSize>>10)

// patchJSON reads a podSpecPatch, which is JSON or YAML.
func patchJSON(text []byte) ([]byte, error) {
	if len(text) > maxPatchSize {
		return nil, errPatchTooLarge
	}
	// JSON is not quite YAML: it may hold escapes and characters that YAML refuses.
	if json.Valid(text) {
		return text, nil
	}
	// The converter bounds how many aliases there are, but not the bytes that they stand for.
	if bytes.ContainsRune(text, '*') {
		var root yamlv3.Node
		if err := yamlv3.Unmarshal(text, &root); err != nil {
			return nil, err
		}
		if roomAfter(&root, maxPatchSize) < 0 {
			return nil, errPatchTooLarge
		}
	}
	return yaml.YAMLToJSON(text)
}

// roomAfter takes a node's expanded size from room, and stops once none is left.
func roomAfter(n *yamlv3.Node, room int) int {
	if room -= valueOverhead + len(n.Value); room >= 0 && n.Alias != nil {
		return roomAfter(n.Alias, room)
	}
	for i := 0; i < len(n.Content) && room >= 0; i++ {
		room = roomAfter(n.Content[i], room)
	}
	return room
}
