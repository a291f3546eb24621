package engine_test

import (
	"testing"

	"oarlock.dev/oarlock/internal/argoversion"
)

func TestOutputsOfASkippedStepFollowTheVersion(t *testing.T) {
	const (
		skipped            = `a, template: job, when: "false"`
		skippedWithDefault = `a, template: t, when: "false"`
		tag                = `{{S.a.outputs.parameters.out}}`
		staysText          = `* Succeeded | b say ~ .a.outputs.parameters.out}}`
	)
	for name, c := range map[string]struct {
		version string
		chain
	}{
		"a tag stays":                    {"3.6", chain{[]string{skipped, `b, say({{S.a.status}}/` + tag + `)!`}, ``, staysText + ` | b say ~ Skipped/{{`}},
		"the input's default is unused":  {"3.7.10", chain{[]string{skipped, `b, say(` + tag + `)!`}, ``, staysText}},
		"the output's default is unused": {"4.0.1", chain{[]string{skippedWithDefault, `b, say(` + tag + `)!`}, withDefault, staysText}},
		"an expression stays":            {"3.6", chain{[]string{skipped, `b, say({{=S.a.outputs.parameters.out}})!`}, ``, staysText}},
		"a fallback still works":         {"3.6", chain{[]string{skipped, `b, say({{=S.a.outputs.parameters.out ?? 'x'}})!`}, ``, `b say = x`}},
		"a when compares the tag":        {"3.6", chain{[]string{skipped, `b, template: ok, when: "'` + tag + `' != x"`}, ``, `b Succeeded`}},
		"a missing field of an item fails": {"3.6", chain{
			[]string{`a, say({{item.z}})!, withParam: '[{"k": 1}]'`}, ``, `a(0:k:1) Error`,
		}},
		"a template's output is never a tag": {"3.6", chain{
			[]string{skipped}, `main: {outputs: {parameters: [{name: p, valueFrom: {parameter: "` + tag + `"}}]}}`, `* Error`,
		}},
		"a few patches give empty text": {"3.7.14", chain{[]string{skippedWithDefault, `b, say(<` + tag + `>)!`}, withDefault, `b say = <>`}},
	} {
		t.Run(name, func(t *testing.T) {
			rules, err := argoversion.Parse(c.version)
			if err != nil {
				t.Fatal(err)
			}
			inBoth(t, c.rest, c.calls, func(w *world) {
				w.cfg.Argo = rules
				w.settle().expect(c.want)
			})
		})
	}
}

func TestTheErrorSaysThatTheStepWasSkipped(t *testing.T) {
	const cause = ` message ~ it is an absent optional, as its step did not run`
	runScenarios(t, map[string]scenario{
		"an argument": {
			`dag: {tasks: [{name: a, template: job, when: "false"}, {name: b, depends: a, say(<{{tasks.a.outputs.parameters.out}}>)!}]}`, `* Error | b` + cause,
		},
		"a list": {
			`steps: [[{name: a, template: job, when: "false"}], [{name: b, template: ok, withParam: "{{steps.a.outputs.parameters.out}}"}]]`, `* Failed | [1]` + cause,
		},
		"a when": {
			`steps: [[{name: a, template: job, when: "false"}], [{name: b, template: ok, when: "{{steps.a.outputs.result}} == x"}]]`, `* Failed | [1]` + cause,
		},
	})
}
