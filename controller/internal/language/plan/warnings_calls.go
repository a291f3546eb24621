package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// warnOfUnusedArguments finds the arguments that the called template drops. If the name is misspelt and the
// input has a default, nothing else tells the user.
func (v *validator) warnOfUnusedArguments(callee *Template, args spec.Arguments, owner place) {
	if callee == nil || callee.damaged {
		return
	}
	check := func(field string, i int, name string, inputs map[string]bool) {
		if name == "" || hasTag(name) || inputs[name] || !v.warns() {
			return
		}
		if at := owner.field(field).index(i); !v.hasFaultWithin(at) {
			v.warn(at, "the template has no input '%s', so this argument is dropped%s", name, ownText(hint(name, maps.Keys(inputs))))
		}
	}
	for i := range args.Parameters {
		// Kubeflow Pipelines' compiler passes a condition to each of its DAGs, and none takes it.
		if name, inputs := args.Parameters[i].Name, callee.parameters().inputs; name != "condition" || !inputs["parent-dag-id"] {
			check("arguments.parameters", i, name, inputs)
		}
	}
	for i := range args.Artifacts {
		check("arguments.artifacts", i, args.Artifacts[i].Name, callee.parameters().inputArtifacts)
	}
}

// hasFaultWithin reports whether something has been said of a list's item already, or of one of its fields.
func (v *validator) hasFaultWithin(item place) bool {
	path := item.String()
	return slices.ContainsFunc(v.faults, func(f Fault) bool { return f.Source == item.source && strings.HasPrefix(f.Path, path) })
}

// warnOfHookArguments is warnOfUnusedArguments for the hooks of a step, or of the workflow if f is nil.
func (v *validator) warnOfHookArguments(f *frame, hooks map[string]spec.Hook, at place) {
	for _, name := range slices.Sorted(maps.Keys(hooks)) {
		hook := hooks[name]
		// checkHooks reports a template that is missing.
		callee, _, _ := v.plan.find(f.scope(), &spec.Step{Template: hook.Template, TemplateRef: hook.TemplateRef}, at.key(name), v.lib)
		v.warnOfUnusedArguments(callee, hook.Arguments, at.key(name))
	}
}

var (
	anyTag = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	// sampleValues stand in for a tag: one value of each type that a `when` knows.
	sampleValues = []string{"1", "x", "true", "2000-01-01", "(1, 2)"}
)

func (v *validator) warnOfWhen(when string, at place) {
	if !v.warns() {
		return
	}
	if err := checkWhen(when); err != nil {
		v.warn(at, "the step ends in Error if it comes to this condition: %s", ownText(err.Error()))
	}
}

// checkWhen returns an error for a condition that fails whatever its tags turn out to be.
func checkWhen(when string) error {
	tags := anyTag.FindAllString(when, -1)
	if when == "" || slices.ContainsFunc(tags, func(tag string) bool { return strings.Contains(tag[1:], "{{") }) {
		return nil
	}
	// Several tags may need values of different types, so then only the syntax is checked.
	check := expr.CheckWhenSyntax
	if len(tags) < 2 {
		check = func(text string) error {
			_, err := expr.When(text)
			return err
		}
	}
	if len(tags) == 0 {
		return check(when)
	}
	fill := func(value string) string { return anyTag.ReplaceAllLiteralString(when, value) }
	if slices.ContainsFunc(sampleValues, func(value string) bool { return check(fill(value)) == nil }) {
		return nil
	}
	return fmt.Errorf("with x for each tag, %w", check(fill("x")))
}
