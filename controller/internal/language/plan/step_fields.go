package plan

import (
	"bytes"
	"encoding/json"
	"reflect"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Argo's CLI and Server ignore unknown fields, except in a step. There, one makes the whole workflow unreadable to
// them, and also any list of workflows that holds it. So this file removes them from whatever is copied into a
// workflow.

var stepType = reflect.TypeFor[spec.Step]()

func readableSpec(data json.RawMessage) json.RawMessage {
	return rewriteSteps(data, func(s object) bool {
		changed := dropUnknownStepFields(s["templateDefaults"])
		for _, t := range itemsOf(s["templates"]) {
			changed = dropUnknownStepFields(t) || changed
		}
		return changed
	})
}

func readableTemplate(data json.RawMessage) json.RawMessage {
	return rewriteSteps(data, func(t object) bool { return dropUnknownStepFields(t) })
}

// rewriteSteps returns data itself unless edit reports a change.
func rewriteSteps(data json.RawMessage, edit func(object) bool) json.RawMessage {
	if !bytes.Contains(data, []byte(`"steps"`)) {
		return data
	}
	if tree := parseObject(data); edit(tree) {
		return encode(tree)
	}
	return data
}

// dropUnknownStepFields edits a template and its inline ones, and reports whether it changed any.
func dropUnknownStepFields(template any) (changed bool) {
	for _, group := range itemsOf(childOf(template, "steps")) {
		for _, item := range itemsOf(group) {
			step, _ := item.(object)
			for key := range step {
				if _, known := fieldsOf(stepType)[key]; !known {
					delete(step, key)
					changed = true
				}
			}
			changed = dropUnknownStepFields(step["inline"]) || changed
		}
	}
	for _, task := range itemsOf(childOf(childOf(template, "dag"), "tasks")) {
		changed = dropUnknownStepFields(childOf(task, "inline")) || changed
	}
	return changed
}

// childOf returns a field of a tree, or nil if the tree is no object.
func childOf(tree any, name string) any {
	obj, _ := tree.(object)
	return obj[name]
}

// itemsOf returns the items of a tree, or nil if it is no list.
func itemsOf(tree any) []any {
	list, _ := tree.([]any)
	return list
}
