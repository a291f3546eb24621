package lockuse

import (
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

// variables has the values that are known before any step runs.
type variables map[string]string

// withParameters adds the arguments of specs, of which the first to name a parameter wins.
func (v variables) withParameters(specs []*outline) variables {
	named := map[string]bool{}
	for _, s := range specs {
		// Within a spec, the last of a name wins.
		own := map[string]*api.Text{}
		for _, p := range s.Arguments.Parameters {
			switch {
			case p.Value != nil:
				own[p.Name] = p.Value
			case p.ValueFrom != nil:
				own[p.Name] = nil
			case p.Default != nil:
				own[p.Name] = p.Default
			}
		}
		for name, value := range own {
			if value != nil && !named[name] {
				v["workflow.parameters."+name] = string(*value)
			}
			named[name] = true
		}
	}
	return v
}

// maxExpanded is longer than the name of any lock or object. It keeps many tags from multiplying a large value.
const maxExpanded = 1024

// expand returns a text up to its first tag that has no known value, and reports whether that is the whole of it.
func (v variables) expand(text string) (start string, whole bool) {
	for len(start) <= maxExpanded {
		plain, rest, tagged := strings.Cut(text, "{{")
		if start += plain; !tagged {
			return start, true
		}
		name, after, closed := strings.Cut(rest, "}}")
		value, known := v[strings.TrimSpace(name)]
		if !closed || !known || strings.Contains(value, "{{") {
			return start, false
		}
		start, text = start+value, after
	}
	return start[:maxExpanded], false
}
