package plan

import (
	"slices"
	"strconv"
	"strings"
)

// fieldPath says where a value lies in a spec, as field.Path does in Kubernetes. It is a linked list that is turned
// into text only for a fault, so that checking a step costs the same at any depth.
type fieldPath struct {
	source Ref
	parent *fieldPath
	// path is what this element adds to the parent's path.
	path string
}

func newPath(path string) fieldPath { return fieldPath{path: path} }

// field returns the path of a field that this package names. name may have dots in it.
func (p fieldPath) field(name string) fieldPath { return fieldPath{p.source, &p, name} }

// key returns the path of a map's key, which a user wrote. It quotes a key that is not a plain word.
func (p fieldPath) key(name string) fieldPath {
	if isParameterName(name) && len(name) <= maxQuoted {
		return p.field(name)
	}
	return p.field("[" + strconv.Quote(clip(name)) + "]")
}

func (p fieldPath) index(i int) fieldPath { return p.field("[" + strconv.Itoa(i) + "]") }

func (p fieldPath) String() string {
	var steps []string
	for at := &p; at != nil; at = at.parent {
		steps = append(steps, at.path)
	}
	var b strings.Builder
	for _, step := range slices.Backward(steps) {
		if b.Len() > 0 && !strings.HasPrefix(step, "[") {
			b.WriteByte('.')
		}
		b.WriteString(step)
	}
	return b.String()
}
