package plan

import (
	"regexp"
	"slices"

	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// maxConstant bounds the length of a constant, so that a long value is not copied for each of many tags. No name is
// this long.
const maxConstant = 1024

// maxConstantWork bounds all the text that constants expand to. It is 32 MiB, in the units of expr.Meter.
const maxConstantWork = 64 << 20

// constant expands the tags whose values are known before the workflow runs: the workflow's arguments, and the
// entrypoint's inputs. It reports whether the result is free of tags.
func (f *frame) constant(text string) (string, bool) {
	if !hasTag(text) {
		return text, true
	}
	known := expr.Map{}
	for _, tag := range expr.Tags(text) {
		value, ok := f.globals.values[tag.Body]
		if !ok {
			value, ok = f.inputValues[tag.Body]
		}
		if !ok || len(value) > maxConstant || tag.Expression || tag.Partial {
			return text, false
		}
		known[tag.Body] = value
	}
	expanded, err := expr.Expand(text, expr.Env{Vars: known, Meter: &f.globals.meter})
	return expanded, err == nil && !hasTag(expanded)
}

// requiredConstant is constant for a field that Argo must know before the workflow runs. It returns a plain tag with no
// known value as it is, so that the caller refuses it. It returns false only for an expression, whose value may turn
// out to be valid.
func (f *frame) requiredConstant(text string) (string, bool) {
	text, fixed := f.constant(text)
	return text, fixed || !slices.ContainsFunc(expr.Tags(text), func(t expr.Tag) bool { return t.Expression })
}

// templateTag matches the tags that are expanded as a template starts, before its steps do.
var templateTag = regexp.MustCompile(`\{\{\s*(=|inputs\.|workflow\.|pod\.|retries|lastRetry\.)[^{}]*\}\}`)

// withoutTags replaces each such tag by a letter, so that the rest of a name can be checked.
func withoutTags(name string) string {
	if !hasTag(name) {
		return name
	}
	return templateTag.ReplaceAllString(name, "x")
}
