// Package podmatch finds where one pod, or a part of one, is not within another.
//
// It compares JSON, so that it covers every field. A mapping is within one that has all its keys. A list of objects is
// within one that has a match for each, in any order. A list of words, such as a command, must be the same.
package podmatch

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"oarlock.dev/oarlock/controller/internal/parse/quantity"
)

// A Mismatch is one value of the part that the whole lacks, or has otherwise.
type Mismatch struct {
	// Path names list items by their names, as in spec.containers[main].env[MODE].value.
	Path string
	// Name is the key or the item's name at which the path ends.
	Name string
	// Got is empty if the whole has nothing there.
	Want, Got string
}

// Empty is the Want of an empty mapping, such as an emptyDir, which the whole lacks.
const Empty = "{}"

// falseByDefault are the fields of a pod for which false is the same as nothing.
var falseByDefault = []string{
	"hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace", "stdin", "stdinOnce", "tty", "readOnly", "optional",
	"privileged", "readOnlyRootFilesystem", "runAsNonRoot",
}

// Within returns the mismatches of a part in a whole. Each is anything that encodes as JSON.
func Within(part, whole any) []Mismatch { return compare("", "", treeOf(part), treeOf(whole)) }

func treeOf(v any) (tree any) {
	data, _ := json.Marshal(v) // Each is a Kubernetes type, or was JSON.
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&tree)
	return tree
}

func compare(path, name string, part, whole any) (found []Mismatch) {
	switch want := part.(type) {
	case map[string]any:
		got, _ := whole.(map[string]any)
		if len(want) == 0 && whole == nil {
			return []Mismatch{{Path: path, Name: name, Want: Empty}}
		}
		for _, key := range slices.Sorted(maps.Keys(want)) {
			found = append(found, compare(strings.TrimPrefix(path+"."+key, "."), key, want[key], got[key])...)
		}
		return found
	case []any:
		got, _ := whole.([]any)
		if len(want) == 0 && len(got) == 0 {
			return nil
		}
		if slices.ContainsFunc(want, func(item any) bool { _, isObject := item.(map[string]any); return isObject }) {
			return compareItems(path, want, got)
		}
	}
	if whole == nil && part == false && slices.Contains(falseByDefault, name) {
		return nil
	}
	if !same(path, part, whole) {
		found = []Mismatch{{path, name, show(part), show(whole)}}
	}
	return found
}

func compareItems(path string, part, whole []any) (found []Mismatch) {
	for _, want := range part {
		name := nameOf(want)
		at := path + "[" + name + "]"
		var nearest []Mismatch
		matched := slices.ContainsFunc(whole, func(got any) bool {
			if name != "" && nameOf(got) != name {
				return false
			}
			nearest = compare(at, name, want, got)
			return nearest == nil
		})
		switch {
		case matched:
		case name == "":
			found = append(found, Mismatch{Path: at, Want: show(want), Got: show(whole)})
		case nearest == nil:
			found = append(found, Mismatch{Path: at, Name: name, Want: show(want)})
		default:
			found = append(found, nearest...)
		}
	}
	return found
}

func nameOf(item any) string {
	object, _ := item.(map[string]any)
	return text(object["name"])
}

// same takes a number or boolean for its text, and an absent value for an empty one.
func same(path string, a, b any) bool {
	listA, isList := a.([]any)
	if listB, _ := b.([]any); isList {
		return slices.EqualFunc(listA, listB, func(a, b any) bool { return text(a) == text(b) })
	}
	if text(a) == text(b) {
		return true
	}
	var amounts [2]resource.Quantity
	data, _ := json.Marshal([]string{text(a), text(b)}) // Strings always marshal.
	return strings.Contains(path, "resources.") && quantity.Check[[]resource.Quantity](data) == nil &&
		json.Unmarshal(data, &amounts) == nil && amounts[0].Cmp(amounts[1]) == 0
}

func text(v any) string {
	if v == nil {
		return ""
	}
	return fmt.Sprint(v)
}

func show(v any) string {
	if list, isList := v.([]any); v == nil || isList && len(list) == 0 {
		return ""
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // It was JSON.
	return strings.TrimSpace(out.String())
}
