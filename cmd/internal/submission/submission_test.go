package submission

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"oarlock.dev/oarlock/controller/manifest"
)

const (
	library = `
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: library}
spec:
  templates:
    - name: train
      serviceAccountName: trainer
      inputs: {parameters: [{name: rate, value: 9007199254740993}]}
      outputs: {parameters: [{name: score, valueFrom: {path: /out/score}}]}
      sidecars: [{name: db, image: postgres}]
      script: {image: python, command: [python], source: train(), env: [{name: A, value: b}]}
    - name: call
      http: {url: "https://example.com"}
      outputs: {parameters: [{name: body, valueFrom: {expression: response.body, default: none}}]}
`
	workflow = `
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: w-, namespace: team}
spec:
  entrypoint: main
  templates:
    - name: main
      steps: [[{name: a, templateRef: {name: library, template: call}}]]
`
)

func submit(t *testing.T, options Options, texts ...string) (*Submission, error) {
	t.Helper()
	docs, problems := manifest.Read("file.yaml", strings.NewReader(strings.Join(texts, "---")))
	if problems.Failed() {
		t.Fatal(problems)
	}
	return New(docs, options)
}

func TestBadSubmissions(t *testing.T) {
	for _, c := range []struct {
		options Options
		texts   []string
		want    string
	}{
		{Options{}, []string{library}, "no entrypoint in workflowtemplate/library (file.yaml); name one with --entrypoint"},
		{Options{}, []string{"kind: Secret\n"}, "no Workflow"},
		{Options{Entrypoint: "other"}, []string{library}, `no template "other" in workflowtemplate/library`},
		{Options{From: "lib"}, []string{library}, `hold no "lib"`},
		{Options{From: "cronworkflow/library"}, []string{library}, "they hold: workflowtemplate/library"},
		{Options{From: "wftmpl/library"}, []string{library, library}, "2 times"},
		{Options{}, []string{workflow, workflow}, "2 Workflows"},
		{Options{Namespace: "other"}, []string{workflow}, `namespace is "team", but -n says "other"`},
		{Options{Stubs: map[string]string{"trian": ""}}, []string{library, workflow}, `no template "trian"; they have: call, main, train`},
	} {
		if _, err := submit(t, c.options, c.texts...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v; want %q", err, c.want)
		}
	}
}

func TestFurnish(t *testing.T) {
	s, err := submit(t, Options{DefaultNamespace: "default"}, library, workflow)
	if err != nil {
		t.Fatal(err)
	}
	s.Furnish()
	var got []string
	for _, d := range s.docs {
		got = append(got, d.Kind+"/"+d.Name)
	}
	want := []string{"Namespace/team", "ServiceAccount/trainer", "Role/oarlock-run", "RoleBinding/oarlock-run", "WorkflowTemplate/library", "Workflow/"}
	if !slices.Equal(got, want) || s.docs[s.workflow].Kind != "Workflow" {
		t.Errorf("got %v, with the workflow at %d", got, s.workflow)
	}
}

func TestParameters(t *testing.T) {
	got, err := ReadParameters("p.yaml", strings.NewReader("\ufefftext: \"a\\nb\"\r\nkind: 9007199254740993\r\nitems: [1, {a: <b>}]\r\nflag: true\r\nname: old\r\nblank:\r\n"))
	if err == nil {
		err = SetPairs(got, []string{"name=a=b,c", "empty="})
	}
	want := map[string]string{"text": "a\nb", "kind": "9007199254740993", "items": `[1,{"a":"<b>"}]`, "flag": "true", "name": "a=b,c", "empty": "", "blank": ""}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	for _, text := range []string{"- a\n", "a: [\n", "name=value\n"} {
		if _, err := ReadParameters("p.yaml", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), "p.yaml") {
			t.Errorf("%q: %v", text, err)
		}
	}
	for _, pair := range []string{"novalue", "=noname", "latin1=caf\xe9"} {
		if SetPairs(got, []string{pair}) == nil {
			t.Errorf("%q was taken", pair)
		}
	}
}

func TestMissingCommandIsPointedOutUnlessStubbed(t *testing.T) {
	bare := strings.Replace(library, "command: [python], ", "", 1)
	user := strings.Replace(workflow, "template: call", "template: train", 1)
	for stubbed, want := range map[string]int{"call": 2, "train": 0} {
		s, err := submit(t, Options{Stubs: map[string]string{stubbed: "true"}}, bare, user)
		if err != nil {
			t.Fatal(err)
		}
		if got := s.Lint(); len(got) != want || got.Failed() || want > 0 && !strings.Contains(got[0].Cause, "set `command`") {
			t.Errorf("with %s stubbed, got %v; want %d warnings", stubbed, got, want)
		}
	}
}

func TestWhatLintOnlyWarnsOfIsNotSent(t *testing.T) {
	s, err := submit(t, Options{}, "kind: Workflow\nnotes: x\nmetadata: {name: a, owner: b}\nspec: {priority: 9007199254740993}\n")
	if err != nil {
		t.Fatal(err)
	}
	o, err := objectOf(s.docs[s.workflow])
	if err != nil {
		t.Fatal(err)
	}
	want := object{"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": object{"name": "a"}, "spec": object{"priority": int64(9007199254740993)}}
	if diff := cmp.Diff(want, o.Object); diff != "" {
		t.Error(diff)
	}
}
