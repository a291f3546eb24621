package plan

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// mergeKeys names, for the lists of Argo's own types that merge item by item, the
// field that identifies an item. Kubernetes' types say so in their tags.
var mergeKeys = map[string]string{
	"templates": "name", "tasks": "name", "parameters": "name", "volumes": "name", "initContainers": "name",
	"sidecars": "name", "imagePullSecrets": "name", "tolerations": "key", "hostAliases": "ip",
	"artifacts": "name",
}

// merge lays one tree of type t over another, as a strategic merge patch does, and
// edits neither. What t does not know is kept as it is.
func merge(over, under object, t reflect.Type) object {
	if isAtomic(over, t) {
		return over
	}
	merged := make(object, len(over)+len(under))
	maps.Copy(merged, over)
	for key, lower := range under {
		var f reflect.StructField
		if t.Kind() == reflect.Map {
			f.Type = t.Elem()
		} else {
			f = fieldsOf(t)[key]
		}
		upper, present := over[key]
		// In a struct an empty value is the same as none. In a map it counts as set.
		unset := func(v any) bool { return t.Kind() == reflect.Struct && isUnset(v, f.Type) }
		switch {
		case unset(lower):
		case !present || unset(upper):
			merged[key] = lower
		case f.Type != nil:
			merged[key] = mergeField(upper, lower, f)
		}
	}
	return merged
}

func mergeField(over, under any, f reflect.StructField) any {
	t := indirect(f.Type)
	switch upper := over.(type) {
	case object:
		if lower, ok := under.(object); ok && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map) {
			return merge(upper, lower, t)
		}
	case []any:
		key := cmp.Or(f.Tag.Get("patchMergeKey"), mergeKeys[jsonName(f)])
		if lower, ok := under.([]any); ok && key != "" && t.Kind() == reflect.Slice {
			return mergeList(upper, lower, key, t.Elem())
		}
	}
	return over
}

// mergeList merges the items that share a key. It orders the result as Kubernetes does: the items of over come first,
// except that an item of under stays ahead of a shared item that it preceded.
func mergeList(over, under []any, key string, item reflect.Type) []any {
	identity := func(v any) string { return string(encode(childOf(v, key))) }
	position := make(map[string]int, len(under))
	for i, v := range under {
		position[identity(v)] = i
	}
	overridden := make(map[string]bool, len(over))
	for _, v := range over {
		overridden[identity(v)] = true
	}

	var merged []any
	next := 0
	takeLower := func(end int) {
		for ; next < end; next++ {
			if !overridden[identity(under[next])] {
				merged = append(merged, under[next])
			}
		}
	}
	for _, v := range over {
		if i, shared := position[identity(v)]; shared {
			takeLower(i)
			v = mergeField(v, under[i], reflect.StructField{Type: item})
		}
		merged = append(merged, v)
	}
	takeLower(len(under))
	return merged
}

// isAtomic reports whether a value replaces the lower one whole. Half of one hook with half of another, or a value
// beside a valueFrom, would mean nothing.
func isAtomic(obj object, t reflect.Type) bool {
	switch t {
	case reflect.TypeFor[spec.Hook](), reflect.TypeFor[spec.LabelFrom]():
		return true
	case reflect.TypeFor[storage.Artifact](), reflect.TypeFor[storage.RepositoryRef]():
		return len(obj) > 1 || obj["name"] == nil
	case reflect.TypeFor[api.Parameter]():
		return obj["value"] != nil || obj["default"] != nil || obj["valueFrom"] != nil
	}
	return false
}

// isUnset reports whether a field of type t, which may be unknown, is as good as absent.
func isUnset(tree any, t reflect.Type) bool {
	if tree == nil || t == nil || t.Kind() == reflect.Pointer {
		return tree == nil
	}
	switch v := tree.(type) {
	case object:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return tree == "" || tree == false || tree == json.Number("0")
}
