package replay

import (
	"bytes"
	"testing"

	"oarlock.dev/oarlock/controller/internal/offline/records"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/offline/testrun"
	"oarlock.dev/oarlock/controller/manifest"
)

// runAsTest runs the test that is made of a record, after an edit of its text.
func runAsTest(t *testing.T, r records.Record, old, edited string) (manifest.Problems, string) {
	text, err := AsTest(r, settings(t), &runner.Files{}, "")
	check(t, err)
	docs, problems := manifest.Read("test.yaml", bytes.NewReader(bytes.Replace(text, []byte(old), []byte(edited), 1)))
	if problems != nil {
		return problems, string(text)
	}
	test, problems := testrun.Parse(docs[0])
	sources, more := testrun.NewSources(docs[1:])
	if problems = append(problems, more...); problems != nil {
		return problems, string(text)
	}
	return sources.Run(test, testrun.Options{}).Problems, string(text)
}

func TestATestMadeOfARecordPasses(t *testing.T) {
	const odd = "a \"b\" \\ 1.10\n\t no: \x7f \u2028 é"
	all := append(sameUnderArgo(t), answered(t), stopped(t),
		ran(t, workflowOf(`[[{name: a, templateRef: {name: library, template: say}}]]`, ""), around(t, "x"), nil),
		ran(t, workflowOf("[["+saying("a", odd)+"], ["+saying("b", "{{steps.a.outputs.result}}")+"]]", ""), &runner.Files{}, nil))
	for seed := range uint64(60) {
		all = append(all, random(t, seed))
	}
	for _, r := range all {
		if problems, text := runAsTest(t, r, "", ""); problems != nil {
			t.Errorf("%s: %v\n%.3000s", r.Workflow.Name, problems, text)
		}
	}
}

func TestATestMadeOfARecordCanFail(t *testing.T) {
	r := ran(t, workflowOf(`[[{name: a, template: say, arguments: {parameters: [{name: code, value: "3"}]}}]]`, ""), &runner.Files{}, nil)
	if problems, text := runAsTest(t, r, "exitCode: 3", "exitCode: 0"); problems == nil {
		t.Errorf("it passes though the step succeeds:\n%s", text)
	}
}
