package plan

import (
	"regexp"
	"slices"

	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// maxConstant keeps a long value from being copied for each of many tags. No name is this long.
const maxConstant = 1024

// maxConstantWork is, in the units of package expr, 32 MiB of such values.
const maxConstantWork = 64 << 20

// constant expands the tags whose values are known before the workflow runs, and
// reports whether that left none.
func (v *validator) constant(f *frame, text string) (string, bool) {
	if !hasTag(text) {
		return text, true
	}
	known := expr.Map{}
	for _, tag := range expr.Tags(text) {
		value, ok := v.globals.values[tag.Body]
		if !ok && f != nil {
			value, ok = f.constants[tag.Body]
		}
		if !ok || len(value) > maxConstant || tag.Expression || tag.Partial {
			return text, false
		}
		known[tag.Body] = value
	}
	expanded, err := expr.Expand(text, expr.Env{Vars: known, Meter: &v.meter})
	return expanded, err == nil && !hasTag(expanded)
}

// early is for a field that Argo needs to know before the workflow runs. Tags with no
// known value stay in it, to be refused as they are, but an expression is given the
// benefit of the doubt, and then early returns false.
func (v *validator) early(f *frame, text string) (string, bool) {
	text, fixed := v.constant(f, text)
	return text, fixed || !slices.ContainsFunc(expr.Tags(text), func(t expr.Tag) bool { return t.Expression })
}

// templateTag matches the tags that are expanded as a template starts, before its steps do.
var templateTag = regexp.MustCompile(`\{\{\s*(=|inputs\.|workflow\.|pod\.|retries|lastRetry\.)[^{}]*\}\}`)

// withoutTags puts a letter in the place of each such tag, so that the rest of a name can be checked.
func withoutTags(name string) string {
	if !hasTag(name) {
		return name
	}
	return templateTag.ReplaceAllString(name, "x")
}
