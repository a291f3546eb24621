package engine_test

import (
	"slices"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
)

func TestASpecWarningCostsNoWrite(t *testing.T) {
	const steps = `steps: [[{name: a, template: ok}], [{name: b, template: t, withItems: [1, 2]}]]`
	clean := start(t, steps+"\ntemplates: [{name: t, container: {image: i, command: [c]}}]").settle()
	w := start(t, steps+`
retired: true
templates: [{name: t, container: {image: i, command: [c]}, podSpecPatch: "misplaced: 1"}]`).settle().expect(`* Succeeded`)

	warningOf := func(w *world) string {
		conditions := w.wf().Status.Conditions
		if i := slices.IndexFunc(conditions, func(c api.Condition) bool { return c.Type == api.ConditionSpecWarning }); i >= 0 {
			return conditions[i].Message
		}
		return ""
	}
	const want = `spec.retired: unknown field "retired" is ignored; the template's podSpecPatch: unknown field "misplaced"`
	if got := warningOf(w); got != want || warningOf(clean) != "" || w.commits != clean.commits {
		t.Errorf("got %q in %d commits, and %q in %d for a clean spec", got, w.commits, warningOf(clean), clean.commits)
	}
	events := slices.DeleteFunc(w.events, func(e engine.Event) bool { return e.Reason != api.ConditionSpecWarning })
	if len(events) != 2 || events[0].Type != "Warning" || !strings.HasPrefix(want, events[0].Message) || events[1].Message != want {
		t.Errorf("the events are %v", events)
	}
}

func TestToleratedFaultsCountOnlyIfReached(t *testing.T) {
	runScenarios(t, map[string]scenario{
		"a missing exit hook": {
			`steps: [[{name: a, template: ok, onExit: gone, when: "false"}], [{name: b, template: ok, onExit: gone}]]`,
			`a Skipped | b Succeeded | b.onExit Error | b.onExit message ~ undefined`,
		},
		"a hook with no expression": {
			`dag: {tasks: [{name: a, template: ok, hooks: {h: {template: ok}}}]}`,
			`a.hooks.h Error | a.hooks.h type = Skipped`,
		},
		"a condition among the dependencies": {
			`dag: {tasks: [{name: a, template: ok}, {name: b, template: fail}, {name: c, template: ok, dependencies: [a || b]}]}`,
			`c Succeeded`,
		},
	})
}
