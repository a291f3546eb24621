package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"oarlock.dev/oarlock/controller/manifest"
)

func runLint(t *testing.T, stdin string, args ...string) (code int, stdout string) {
	t.Helper()
	var out bytes.Buffer
	root := newRoot()
	root.SetArgs(append([]string{"lint"}, args...))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&out)
	return execute(t.Context(), root), out.String()
}

func TestLintCommand(t *testing.T) {
	const head = "apiVersion: argoproj.io/v1alpha1\nmetadata: {name: a}\n"
	const user = head + "kind: Workflow\nspec:\n  workflowTemplateRef: {name: a}\n"
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", "broken.yaml") // Only a flag makes lint ask a cluster.
	for name, text := range map[string]string{
		"good/user.yaml":         user,
		"good/lib/shared.YML":    head + "kind: WorkflowTemplate\nspec: {entrypoint: t, templates: [{name: t, suspend: {}}]}\n",
		"good/values.yaml":       "replicas: 3\n",
		"good/README.md":         "a: b: c\n",
		"good/.hidden/junk.yaml": "a: b: c\n",
		"tested/user_test.yaml":  "apiVersion: oarlock.dev/v1alpha1\nkind: Test\nmetadata: {name: a}\nspec: {files: [../good]}\n",
		"##[old].yaml":           head + "kind: CronWorkflow\nspec: {schedule: '@daily', workflowSpec: {workflowTemplateRef: {name: a}}}\n",
		"twice.yaml":             user + "kind: Workflow\n",
		"empty/nothing.txt":      "",
		"broken.yaml":            "a: 1\nb: c: d\n",
	} {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"good", 0, "3 files, 0 errors, 0 warnings\n"},
		{"good ./good/user.yaml", 0, "3 files, 0 errors"},
		{"- good/lib", 0, "2 files, 0 errors"},
		{"good -o json", 0, "[]\n"},
		{"good tested", 0, "4 files, 0 errors, 0 warnings\n"},
		{"tested/user_test.yaml", 0, "1 file, 0 errors, 0 warnings\n"},
		{"good -o github", 0, "3 files, 0 errors, 0 warnings\n"},
		{"broken.yaml -o github", exitBadInput, "::error file=broken.yaml,line=2,col=1::broken.yaml:2: not valid YAML: "},
		{"##[old].yaml good -o github --fix", 0, `##\[old].yaml:4:`},
		{"good -o xml", exitBadInput, "oarlock: invalid argument"},
		{"--cluster -o sarif", exitBadInput, "oarlock: -o sarif reports places in files"},
		{"-", exitBadInput, "stdin:5:25: spec.workflowTemplateRef.name: "},
		{"broken.yaml good", exitBadInput, "broken.yaml:2:1: not valid YAML: "},
		{"good/values.yaml", exitBadInput, "good/values.yaml:1:1: not a Kubernetes object"},
		{"twice.yaml good/lib", exitBadInput, "twice.yaml:6:1: duplicate key"},
		{"twice.yaml good/lib --strict=false", 0, "twice.yaml:6:1: warning: duplicate key"},
		{"good --argo-version 3.6", 0, "3 files, 0 errors"},
		{"good --argo-version 2.12", exitBadInput, "oarlock: invalid argument"},
		{"good --kubeconfig gone", exitBadInput, "oarlock: kubeconfig: "},
		{"gone.yaml", exitBadInput, "gone.yaml:1:1: no such file"},
		{"empty", exitBadInput, "empty:1:1: it holds no Kubernetes object"},
		{"empty/nothing.txt", exitBadInput, "empty/nothing.txt:1:1: it holds no Kubernetes object"},
	} {
		if code, out := runLint(t, user, strings.Fields(c.args)...); code != c.code || !strings.HasPrefix(out, c.want) {
			t.Errorf("lint %s: exit %d with:\n%s", c.args, code, out)
		}
	}

	code, out := runLint(t, "", "-o", "json", "good/user.yaml")
	var problems manifest.Problems
	if err := json.Unmarshal([]byte(out), &problems); err != nil || code != exitBadInput || len(problems) != 1 || problems[0].Line != 5 {
		t.Errorf("exit %d, error %v, with:\n%s", code, err, out)
	}
	for path, want := range map[string]struct {
		code  int
		lines string
	}{"good": {0, "[]"}, "good/user.yaml": {exitBadInput, "[5]"}} {
		code, out := runLint(t, "", "-o", "sarif", path)
		lines := gjson.Get(out, "runs.0.results.#.locations.0.physicalLocation.region.startLine").Raw
		if code != want.code || lines != want.lines || !gjson.Valid(out) {
			t.Errorf("exit %d with:\n%s", code, out)
		}
	}
}
