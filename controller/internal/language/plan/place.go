package plan

import (
	"slices"
	"strconv"
	"strings"
)

// place is where a value lies. It is spelled out only for a fault, so that a step
// costs the same at any depth.
type place struct {
	source Ref
	parent *place
	// path goes on from the parent's.
	path string
}

// field steps into a field, or a dotted path of them, that this package names.
func (p place) field(name string) place { return place{p.source, &p, name} }

// key steps into a key that a user wrote.
func (p place) key(name string) place {
	if isParameterName(name) && len(name) <= maxQuoted {
		return p.field(name)
	}
	return p.field("[" + strconv.Quote(clip(name)) + "]")
}

func (p place) index(i int) place { return p.field("[" + strconv.Itoa(i) + "]") }

func (p place) String() string {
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
