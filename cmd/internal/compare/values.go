package compare

import (
	"bytes"
	"encoding/json"
	"strings"
)

// An object is a JSON object. Its numbers are json.Number.
type object = map[string]any

// objectOf returns nil for anything but an object.
func objectOf(text json.RawMessage) (o object) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&o) // What cannot be read has nothing to compare.
	return o
}

// at returns the value at a path of fields, or the zero value.
func at[T any](value any, path ...string) T {
	for _, field := range path {
		o, _ := value.(object)
		value = o[field]
	}
	found, _ := value.(T)
	return found
}

// textOf returns a string as it is, and anything else as JSON. So 1 and "1" are equal, as they are to a workflow.
func textOf(value any) *string {
	switch value := value.(type) {
	case nil:
		return nil
	case string:
		return &value
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It was decoded from JSON.
	return new(strings.TrimSpace(text.String()))
}

// tidy removes the empty fields that Argo's programs add to a spec when they write it.
func tidy(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			tidy(item)
		}
	case object:
		for field, inner := range value {
			tidy(inner)
			o, isObject := inner.(object)
			switch field {
			case "inputs", "outputs", "metadata", "arguments", "resources":
				if isObject && len(o) == 0 {
					delete(value, field)
				}
			case "name", "creationTimestamp":
				if inner == nil || inner == "" {
					delete(value, field)
				}
			}
		}
	}
}

// maxDepth is how deep a path goes. Below it values are compared whole.
const maxDepth = 32

// differences lists the places in which two values differ. It matches the items of a list by name, if they have names.
func differences(path string, before, after any) []Change {
	var d differ
	d.compare(path, before, after, 0)
	return d.changes
}

type differ struct{ changes []Change }

func (d *differ) compare(path string, before, after any, depth int) {
	if depth < maxDepth && (d.compareObjects(path, before, after, depth+1) || d.compareLists(path, before, after, depth+1)) {
		return
	}
	if a, b := textOf(before), textOf(after); (a == nil) != (b == nil) || a != nil && *a != *b {
		d.changes = append(d.changes, Change{path, a, b})
	}
}

func (d *differ) compareObjects(path string, before, after any, depth int) bool {
	a, isA := before.(object)
	b, isB := after.(object)
	if !isA || !isB {
		return false
	}
	for _, field := range keysOf(a, b) {
		d.compare(strings.TrimPrefix(path+"."+field, "."), a[field], b[field], depth)
	}
	return true
}

func (d *differ) compareLists(path string, before, after any, depth int) bool {
	a, b := byName(before), byName(after)
	if a == nil || b == nil {
		return false
	}
	for _, name := range keysOf(a, b) {
		d.compare(path+"["+name+"]", a[name], b[name], depth)
	}
	if strings.HasSuffix(path, ".steps") {
		d.compare(path, stepOrder(before), stepOrder(after), depth)
	}
	return true
}

// byName returns the items of a list, or of a list of step groups. It returns nil unless each has a name of its own.
func byName(value any) object {
	list, isList := value.([]any)
	if !isList {
		return nil
	}
	named := object{}
	for _, entry := range list {
		for _, item := range groupOf(entry) {
			name := at[string](item, "name")
			if name == "" || named[name] != nil {
				return nil
			}
			named[name] = item
		}
	}
	return named
}

func groupOf(entry any) []any {
	if group, isList := entry.([]any); isList {
		return group
	}
	return []any{entry}
}

// stepOrder has the form "a, then b and c".
func stepOrder(steps any) string {
	var groups []string
	for _, entry := range at[[]any](steps) {
		var names []string
		for _, step := range groupOf(entry) {
			names = append(names, at[string](step, "name"))
		}
		groups = append(groups, strings.Join(names, " and "))
	}
	return strings.Join(groups, ", then ")
}
