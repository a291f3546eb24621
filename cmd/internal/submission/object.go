package submission

import (
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
)

// object is a part of a document that is read or edited without being validated. Lint validates it afterwards.
type object = map[string]any

// parse returns nil for anything but an object.
func parse(data []byte) (root object) {
	if kjson.Unmarshal(data, &root) != nil {
		return nil
	}
	return root
}

// specOf returns the spec that a document's workflows run by, or nil.
func specOf(d manifest.Document) object {
	if d.Kind == api.KindCronWorkflow {
		return at[object](parse(d.JSON), "spec", "workflowSpec")
	}
	return at[object](parse(d.JSON), "spec")
}

// at returns the value at a path, or the zero value if there is none of that type.
func at[T any](root object, path ...string) T {
	field, _, _ := unstructured.NestedFieldNoCopy(root, path...)
	value, _ := field.(T)
	return value
}

// objectAt returns the object at a path, which it makes if there is none. If something else is in the way, that stays for
// Lint to report.
func objectAt(root object, path ...string) object {
	for _, field := range path {
		child, isObject := root[field].(object)
		if !isObject {
			child = object{}
		}
		if root[field] == nil {
			root[field] = child
		}
		root = child
	}
	return root
}

func dropFields(o object, fields ...string) {
	for _, field := range fields {
		delete(o, field)
	}
}

// objectsAt returns the objects in the list at a path, if there is one.
func objectsAt(root object, path ...string) []object { return objectsIn(at[[]any](root, path...)) }

func objectsIn(list []any) (objects []object) {
	for _, item := range list {
		if o, ok := item.(object); ok {
			objects = append(objects, o)
		}
	}
	return objects
}

func nameOf(o object) string { return at[string](o, "name") }

func named(objects []object, name string) object {
	if i := slices.IndexFunc(objects, func(o object) bool { return nameOf(o) == name }); i >= 0 {
		return objects[i]
	}
	return nil
}

// within returns every value of a type in a tree, outer ones first.
func within[T any](tree any) (found []T) {
	var visit func(any)
	visit = func(value any) {
		if match, ok := value.(T); ok {
			found = append(found, match)
		}
		switch children := value.(type) {
		case []any:
			for _, child := range children {
				visit(child)
			}
		case object:
			for _, key := range slices.Sorted(maps.Keys(children)) {
				visit(children[key])
			}
		}
	}
	visit(tree)
	return found
}

// captured returns what the first group of a pattern matches in all the text of a tree.
func captured(pattern *regexp.Regexp, tree any) (names []string) {
	for _, text := range within[string](tree) {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			names = append(names, match[1])
		}
	}
	return names
}

// templatesOf returns the templates of a spec, with those that are written inline.
func templatesOf(spec object) []object {
	templates := objectsAt(spec, "templates")
	for i := 0; i < len(templates); i++ {
		for _, call := range callsOf(templates[i]) {
			if inline := at[object](call, "inline"); inline != nil {
				templates = append(templates, inline)
			}
		}
	}
	return templates
}

// callsOf returns the steps or tasks of a template, and their hooks.
func callsOf(template object) []object {
	calls := objectsAt(template, "dag", "tasks")
	for _, group := range at[[]any](template, "steps") {
		steps, _ := group.([]any)
		calls = append(calls, objectsIn(steps)...)
	}
	for _, call := range calls {
		calls = append(calls, hooksOf(call)...)
	}
	return calls
}

// hooksOf returns the hooks of a step or of a spec.
func hooksOf(owner object) []object {
	return objectsIn(slices.Collect(maps.Values(at[object](owner, "hooks"))))
}

// callees returns the templates that a step may call. It goes by the name alone, as a stub does.
func callees(call object, templates []object) []object {
	if inline := at[object](call, "inline"); inline != nil {
		return []object{inline}
	}
	name := at[string](call, "template") + at[string](call, "templateRef", "template")
	return slices.DeleteFunc(slices.Clone(templates), func(t object) bool { return name == "" || nameOf(t) != name })
}
