package main

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const testedWorkflow = `apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: build-}
spec:
  entrypoint: main
  templates:
    - {name: main, steps: [[{name: compile, template: run}], [{name: ship, template: run}]]}
    - {name: run, container: {image: i, command: [c]}}
    - {name: unused, suspend: {}}
`

// testOf returns a test of w.yaml that is six lines long, with the given fields on the last.
func testOf(name, fields string) string {
	return fmt.Sprintf("---\napiVersion: oarlock.dev/v1alpha1\nkind: Test\nmetadata: {name: %q}\nspec: {files: [../w.yaml],\n  %s}\n", name, fields)
}

func writeFiles(t *testing.T, files map[string]string) {
	t.Helper()
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func expectOfTest(t *testing.T, args string, code int, says ...string) string {
	t.Helper()
	var out bytes.Buffer
	root := newRoot()
	root.SetArgs(strings.Fields("test " + args))
	root.SetIn(strings.NewReader(""))
	root.SetOut(&out)
	root.SetErr(&out)
	if got := execute(t.Context(), root); got != code {
		t.Errorf("%s: exit code %d, not %d\n%s", args, got, code, &out)
	}
	for _, text := range says {
		if !strings.Contains(out.String(), text) {
			t.Errorf("%s does not say %q\n%s", args, text, &out)
		}
	}
	return out.String()
}

func TestTestCommand(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFiles(t, map[string]string{
		"w.yaml":            testedWorkflow,
		"good/a.yaml":       testOf("passes", ""),
		"good/chart.yaml":   "{{- if .Values.x }}\na: b: c\n",
		"good/other.yaml":   "apiVersion: kuttl.dev/v1\nkind: Test\n",
		"mixed/a.yaml":      testOf("passes", "") + testOf("fails <&>", `steps: [{name: compile, exitCode: 1, message: "\e[2J\n::error::x"}]`),
		"bad/field.yaml":    testOf("misspelt", "expct: {}"),
		"bad/syntax.yaml":   testOf("broken", "]"),
		"bad/twice.yaml":    testOf("twin", "") + testOf("twin", ""),
		"empty/nothing.txt": "",
	})
	expectOfTest(t, "good", 0, "ok    good/a.yaml: passes", "1 passed, 0 failed")
	expectOfTest(t, "good -v", 0, "compile")
	expectOfTest(t, "good --coverage", 0, "w.yaml:9:7: warning: no test runs the template unused", "Reached 2 of 3 templates")
	expectOfTest(t, "mixed --run ^pass", 0, "1 passed, 0 failed")
	expectOfTest(t, "mixed --run none", exitBadInput, `no test's name matches "none"`)
	expectOfTest(t, "mixed --run (", exitBadInput, "--run: ")
	expectOfTest(t, "mixed -o json", exitBadInput, "the only format is github")
	expectOfTest(t, "bad", exitBadInput, `bad/field.yaml:6:3: spec.expct: unknown field "expct"; did you mean "expect"?`,
		"ERROR bad/syntax.yaml", "bad/twice.yaml:10:12: metadata.name: another test", "1 passed, 0 failed, 3 could not run")
	expectOfTest(t, "w.yaml", exitBadInput, "it holds no test")
	expectOfTest(t, "missing.yaml", exitBadInput, "no such file")
	expectOfTest(t, "empty", exitBadInput)
	expectOfTest(t, "good --junit no/such/r.xml", exitBadInput, "--junit: ")

	const failure = "mixed/a.yaml:11:1: spec.expect.phase: expected Succeeded, got Failed: compile: "
	if out := expectOfTest(t, "mixed", exitFailed, "FAIL  mixed/a.yaml: fails", failure, "build Failed"); strings.Contains(out, "\x1b") {
		t.Errorf("a mock's message reached the terminal: %q", out)
	}
	if out := expectOfTest(t, "mixed -o github", exitFailed, "::error file=mixed/a.yaml,line=11,"); strings.Contains(out, "\n::error::x") {
		t.Errorf("a mock's message became a command: %q", out)
	}

	expectOfTest(t, "mixed bad/field.yaml --junit r.xml", exitBadInput)
	var report struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
		Cases    []struct {
			Name    string `xml:"name,attr"`
			Failure string `xml:"failure"`
			Error   string `xml:"error"`
		} `xml:"testsuite>testcase"`
	}
	text, _ := os.ReadFile("r.xml")
	if err := xml.Unmarshal(text, &report); err != nil || report.Tests != 3 || report.Failures != 1 || report.Errors != 1 || len(report.Cases) != 3 ||
		report.Cases[1].Name != "fails <&>" || !strings.HasPrefix(report.Cases[1].Failure, failure) || !strings.Contains(report.Cases[2].Error, "expct") {
		t.Errorf("%v in %s", err, text)
	}
}

func TestNoFileThatIsMeantAsATestIsPassedOver(t *testing.T) {
	test := testOf("fails", "expect: {phase: Failed}")
	for name, text := range map[string]string{
		"group.yaml":     strings.Replace(test, "oarlock.dev", "oarlok.dev", 1),
		"other.yaml":     strings.Replace(test, "oarlock.dev/v1alpha1", "v1", 1),
		"bare_test.yaml": "spec: {files: [../w.yaml]}\n",
		"none_test.yaml": "# To do\n",
		"list_test.yaml": "- {apiVersion: oarlock.dev/v1alpha1, kind: Test, metadata: {name: a}, spec: {expect: {phase: Failed}}}\n",
		"wide_test.yaml": "\xff\xfe" + strings.Join(strings.Split(test+"a: b: c", ""), "\x00") + "\x00",
	} {
		t.Chdir(t.TempDir())
		writeFiles(t, map[string]string{"w.yaml": testedWorkflow, "t/good.yaml": testOf("passes", ""), "t/chart_test.yaml": "suite: chart\ntests: []\n"})
		expectOfTest(t, "t", 0)
		writeFiles(t, map[string]string{"t/" + name: text})
		expectOfTest(t, "t", exitBadInput, name)
	}
}

func TestSnapshots(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFiles(t, map[string]string{"w.yaml": testedWorkflow, "t/a.yaml": testOf("../all", "expect: {snapshot: true}")})
	const stored = "t/snapshots/a...%2Fall.snap"
	expectOfTest(t, "t", exitFailed, "there is no "+stored+" yet; --update writes it")
	expectOfTest(t, "t --update", 0)
	expectOfTest(t, "t", 0)

	writeFiles(t, map[string]string{"w.yaml": strings.Replace(testedWorkflow, "name: ship,", "name: ship, when: 'false',", 1)})
	expectOfTest(t, "t", exitFailed, "t/a.yaml:6:12: spec.expect.snapshot: the nodes differ", "- ship: Pod Succeeded", "+ ship: Skipped Skipped")
	// A test that fails for another reason leaves its snapshot as it is.
	writeFiles(t, map[string]string{"t/a.yaml": testOf("../all", "expect: {snapshot: true, phase: Failed}")})
	expectOfTest(t, "t --update", exitFailed)
	if text, _ := os.ReadFile(stored); !strings.Contains(string(text), "ship: Pod Succeeded") {
		t.Errorf("the snapshot is now %s", text)
	}
}

func TestInit(t *testing.T) {
	t.Chdir(t.TempDir())
	const head = "apiVersion: argoproj.io/v1alpha1\nkind: Workflow\nmetadata: {name: user}\n"
	writeFiles(t, map[string]string{
		"d/user.yaml":       head + "spec: {workflowTemplateRef: {name: lib}}\n",
		"d/shared/lib.yaml": strings.NewReplacer("kind: Workflow", "kind: WorkflowTemplate", "generateName: build-", "name: lib").Replace(testedWorkflow),
		"e/alone.yaml":      head + "spec: {workflowTemplateRef: {name: lib}}\n",
		"e/invalid.yaml":    head + "spec: {entrypoint: none, templates: [{name: a, suspend: {}}]}\n",
	})
	expectOfTest(t, "--init d/user.yaml d/shared/lib.yaml", 0, "Wrote d/user_test.yaml", "Wrote d/shared/lib_test.yaml")
	expectOfTest(t, "d", 0, "2 passed")
	expectOfTest(t, "--init d/user.yaml", exitBadInput, "exists already")
	expectOfTest(t, "--init d/user_test.yaml", exitBadInput, "holds no Workflow")
	expectOfTest(t, "--init e/alone.yaml", exitBadInput, `it needs the template "lib"`)
	expectOfTest(t, "--init e/invalid.yaml", exitBadInput, "e/invalid.yaml:4:8: spec.entrypoint: ")
	expectOfTest(t, "--init d", exitBadInput, "takes files")
	expectOfTest(t, "--init", exitBadInput, "needs the file")
}
