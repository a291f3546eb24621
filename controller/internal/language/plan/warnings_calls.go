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
func warnOfUnusedArguments(r recorder, callee *Template, args spec.Arguments, owner fieldPath) {
	if callee == nil || callee.damaged {
		return
	}
	check := func(field string, i int, name string, inputs map[string]bool) {
		if name == "" || hasTag(name) || inputs[name] || !r.warns() {
			return
		}
		if at := owner.field(field).index(i); !hasFaultWithin(r.faults, at) {
			r.warn(at, "the template has no input '%s', so this argument is dropped%s", name, ownText(hint(name, maps.Keys(inputs))))
		}
	}
	for i := range args.Parameters {
		// Kubeflow Pipelines' compiler passes a condition to each of its DAGs, and none takes it.
		if name, inputs := args.Parameters[i].Name, callee.signature().inputs; name != "condition" || !inputs["parent-dag-id"] {
			check("arguments.parameters", i, name, inputs)
		}
	}
	for i := range args.Artifacts {
		check("arguments.artifacts", i, args.Artifacts[i].Name, callee.signature().inputArtifacts)
	}
}

// hasFaultWithin reports whether a list's item, or one of its fields, already has a fault.
func hasFaultWithin(faults Faults, item fieldPath) bool {
	path := item.String()
	return slices.ContainsFunc(faults, func(f Fault) bool { return f.Source == item.source && strings.HasPrefix(f.Path, path) })
}

// warnOfHookArguments is warnOfUnusedArguments for the hooks of a step or of the workflow.
func (a *advisor) warnOfHookArguments(scope Scope, hooks map[string]spec.Hook, at fieldPath) {
	for _, name := range slices.Sorted(maps.Keys(hooks)) {
		hook := hooks[name]
		// checkHooks reports a template that is missing.
		callee, _, _ := a.plan.find(scope, &spec.Step{Template: hook.Template, TemplateRef: hook.TemplateRef}, at.key(name), a.lib)
		warnOfUnusedArguments(a.recorder, callee, hook.Arguments, at.key(name))
	}
}

var (
	anyTag = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	// sampleValues stand in for a tag: one value of each type that a `when` knows.
	sampleValues = []string{"1", "x", "true", "2000-01-01", "(1, 2)"}
)

func warnOfWhen(r recorder, when string, at fieldPath) {
	if !r.warns() {
		return
	}
	if err := checkWhen(when); err != nil {
		r.warn(at, "the step ends in Error if it comes to this condition: %s", ownText(err.Error()))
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
