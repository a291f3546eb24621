package manifest

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// problem returns an error at a path of the document, or as near to that path as the file goes.
func (d *Document) problem(path, cause string) Problem {
	p := problemAt(d.File, locate(d.root, path), cause)
	p.Path = printable(path)
	return p
}

// locate follows a plan.Fault's path, and returns the key of a field or else the item of a list.
func locate(root *yaml.Node, path string) *yaml.Node {
	if root == nil {
		return &yaml.Node{Line: 1, Column: 1}
	}
	found, n := root, root
	for path != "" {
		var step string
		var isIndex bool
		step, isIndex, path = cutStep(path)
		var key *yaml.Node
		if !isIndex {
			key, n = child(n, step)
		} else if i, err := strconv.Atoi(step); err == nil && n.Kind == yaml.SequenceNode && i < len(n.Content) {
			key, n = n.Content[i], dealias(n.Content[i])
		}
		if key == nil {
			break
		}
		found = key
	}
	return found
}

// cutStep takes name, [0] or ["name"] off the front of a path.
func cutStep(path string) (step string, isIndex bool, rest string) {
	path = strings.TrimPrefix(path, ".")
	inner, bracketed := strings.CutPrefix(path, "[")
	if !bracketed {
		if end := strings.IndexAny(path, ".["); end >= 0 {
			return path[:end], false, path[end:]
		}
		return path, false, ""
	}
	if quoted, err := strconv.QuotedPrefix(inner); err == nil {
		step, _ = strconv.Unquote(quoted)
		return step, false, strings.TrimPrefix(inner[len(quoted):], "]")
	}
	step, rest, _ = strings.Cut(inner, "]")
	return step, true, rest
}

// child returns the key and the value of the member of a mapping that counts, or nils.
func child(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	if m := findMember(mapping, name); m.key != nil {
		return m.key, dealias(m.value)
	}
	return nil, nil
}

// member is a key and its value, which may be an alias, in the mapping where they are written.
type member struct{ mapping, key, value *yaml.Node }

// findMember returns the member of a mapping that wins among those with a name, or a zero member. The mapping must have
// been converted to JSON, which proves that its merge keys form no cycle.
func findMember(mapping *yaml.Node, name string) member {
	mapping = dealias(mapping)
	if mapping.Kind != yaml.MappingNode {
		return member{}
	}
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		if key.Tag != "!!merge" {
			if text, _ := keyText(key); text == name {
				return member{mapping, key, value}
			}
			continue
		}
		for _, source := range mergeSources(value) {
			if m := findMember(source, name); m.key != nil {
				return m
			}
		}
	}
	return member{}
}
