package manifest

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

const (
	head           = "apiVersion: argoproj.io/v1alpha1\n"
	faultyWorkflow = head + `kind: Workflow
metadata: {generateName: a-}
spec:
  entrypoint: main
  nodeSelector:
    example.com/spot: true
  templates:
    - name: main
      steps:
        - - name: a
            template: gone
          - name: b
            templateRef: {name: lib, template: t}
    - &base
      name: base
      container:
        imagee: i
    - <<: *base
      name: copy
`
	sharedTemplate = "kind: ConfigMap\n---\n" + head + `kind: WorkflowTemplate
metadata: {name: lib, namespace: team}
spec:
  templates:
    - name: unreached
      plugin: {}
    - name: t
      suspend: {}
      metrics: {prometheus: [{}]}
`
)

func wantProblems(t *testing.T, got Problems, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(p Problem, start string) bool { return strings.HasPrefix(p.String(), start) }) {
		t.Errorf("want:\n%s\ngot:", strings.Join(want, "\n"))
		for _, p := range got {
			t.Log(p)
		}
	}
}

func TestFaultsLieWhereTheyWereWritten(t *testing.T) {
	docs := append(read(t, "w.yaml", faultyWorkflow), read(t, "lib.yaml", sharedTemplate)...)
	own := []string{
		`w.yaml:7:5: spec.nodeSelector["example.com/spot"]: expected a string`,
		"w.yaml:12:13: spec.templates[0].steps[0][0].template: template name 'gone' undefined",
		`w.yaml:18:9: spec.templates[1].container.imagee: unknown field`,
		`w.yaml:18:9: spec.templates[2].container.imagee: unknown field`,
	}
	const unreached, reached = "lib.yaml:9:7: spec.templates[0].plugin: expected exactly one key", "lib.yaml:12:30: spec.templates[1].metrics.prometheus[0]: metric"
	wantProblems(t, Lint(docs, Options{}), append(own, unreached, reached)...)
	wantProblems(t, Lint(docs, Options{Submit: true}), append(own, reached)...)
}

func TestWhereSharedTemplatesAreFound(t *testing.T) {
	user := read(t, "w.json", "{\n"+`"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": "w"},
"spec": {"entrypoint": "t", "workflowTemplateRef": {"name": "lib"}}}`)
	lib := read(t, "lib.yaml", sharedTemplate)
	docs := slices.Concat(user, lib)
	wantProblems(t, Lint(docs, Options{Submit: true, Namespace: "team"}), "lib.yaml:12:30: ")
	wantProblems(t, Lint(docs, Options{Submit: true, Namespace: "other"}),
		`w.json:3:53: spec.workflowTemplateRef.name: workflowtemplate.argoproj.io "lib" not found`)

	cluster := func(kind, namespace, name string) json.RawMessage {
		if kind+" "+namespace+" "+name != "WorkflowTemplate team lib" {
			return nil
		}
		return lib[1].JSON
	}
	wantProblems(t, Lint(user, Options{Namespace: "team", Library: cluster}),
		"w.json:1:1: WorkflowTemplate lib: spec.templates[1].metrics.prometheus[0]: ")
}

func TestKindsAndMetadata(t *testing.T) {
	const body = "\nspec: {entrypoint: a, templates: [{name: a, suspend: {}}]}"
	for text, want := range map[string][]string{
		"just some words":       {"f:1:1: not a Kubernetes object"},
		"a: b":                  {"f:1:1: not a Kubernetes object: kind is required"},
		head + "kind: Sensor":   nil,
		head + "kind: workflow": {`f:2:1: kind: unknown kind "workflow"; did you mean "Workflow"?`},
		"apiVersion: example.com/v1\nkind: Workflow": {"f:1:1: warning: apiVersion: not checked"},
		"kind: Workflow\nmetadata: {name: a}" + body: {"f:1:1: apiVersion: must be argoproj.io/v1alpha1"},
		head + "kind: Workflow\nmetadata: {}" + body: {"f:3:1: metadata: name or generateName is required"},
		head + "kind: Workflow\nmetdata: {}" + body:  {`f:3:1: metdata: unknown field "metdata"; did you mean "metadata"?`},
		head + "kind: Workflow\nmetadata: {name: A_b, lables: {}}" + body: {`f:3:12: metadata.name: "A_b" is invalid`,
			"f:3:23: metadata.lables: unknown field"},
		head + "kind: Workflow\nmetadata: {name: a, labels: {k: a b}}" + body:             {`f:3:30: metadata.labels["k"]: "a b" is invalid`},
		head + "kind: Workflow\nmetadata: {name: " + strings.Repeat("a", 64) + "}" + body: {"f:3:12: metadata.name: name "},
	} {
		wantProblems(t, Lint(read(t, "f", text), Options{Submit: true}), want...)
	}
}

func TestOverride(t *testing.T) {
	doc := read(t, "f", head+`kind: Workflow
metadata: {name: a}
spec:
  activeDeadlineSeconds: 9007199254740993
  arguments:
    parameters:
      - {name: open}
      - {name: size, enum: [s], valueFrom: {configMapKeyRef: {name: c, key: k}}}
  templates: [{name: a, inputs: {parameters: [{name: new}]}, suspend: {}}]`)[0]
	lint := func(d Document) Problems { return Lint([]Document{d}, Options{Submit: true}) }
	wantProblems(t, lint(doc), "f:4:1: spec: spec.entrypoint is required", "f:8:9: ", "f:9:9: ")

	good := doc.Override("a", map[string]string{"open": "", "size": "s", "new": "1"})
	wantProblems(t, lint(good))
	for _, want := range []string{`9007199254740993`, `[{"name":"open","value":""},{"enum":["s"],"name":"size","value":"s"},{"name":"new","value":"1"}]`} {
		if !strings.Contains(string(good.JSON), want) {
			t.Errorf("%s lacks %s", good.JSON, want)
		}
	}
	wantProblems(t, lint(good.Override("", map[string]string{"size": "xl"})),
		"f:9:9: spec.arguments.parameters[1].value: size.value should be present")
}

func TestProblemsCarryNoEscapes(t *testing.T) {
	docs := read(t, "\x1b[1m", head+"kind: Workflow\nmetadata: {name: a}\n"+`spec: {entrypoint: "\e[2J\n\u009b\u202e"}`)
	wantProblems(t, Lint(docs, Options{}), `\x1b[1m:4:8: spec.entrypoint: template name '\x1b[2J\n\u009b\u202e' undefined`)
}

func TestLenienceTakesWhatTheArgoCommandSubmits(t *testing.T) {
	const (
		body = "\nspec: {entrypoint: a, templates: [{name: a, suspend: {}}]}\n"
		good = "kind: Workflow\nmetadata: {name: a}" + body
	)
	lint := func(text string, lenient bool) Problems {
		docs, problems := readFile(strings.NewReader(text), converter{file: "f", lenient: lenient})
		return append(problems, Lint(docs, Options{Submit: true, Lenient: lenient})...)
	}
	for text, want := range map[string]string{
		head + "kind: Other\n" + good:                                       `f:3:1: warning: duplicate key "kind", first given on line 2; the last one counts`,
		head + good + "labels: {a: b}":                                      `f:5:1: warning: labels: unknown field`,
		head + "kind: Workflow\nmetadata: {name: a, description: b}" + body: `f:3:21: warning: metadata.description: unknown field`,
		good:                          "f:1:1: warning: apiVersion: must be",
		"apiVersion: v1\n" + good:     "f:1:1: warning: apiVersion: must be",
		head + good + "---\nnotes: x": "f:6:1: warning: not a Kubernetes object",
	} {
		wantProblems(t, lint(text, true), want)
		if !lint(text, false).Failed() {
			t.Errorf("a strict lint accepts:\n%s", text)
		}
	}
	for _, text := range []string{
		"notes: x",
		head + "kind: Workflow\nmetdata: {name: a}" + body,
		head + "kind: Workflow\nmetadata: {name: a, labels: {version: 1}}" + body,
	} {
		if !lint(text, true).Failed() {
			t.Errorf("a lenient lint accepts:\n%s", text)
		}
	}
}

func TestLenienceTakesWhatALaterStepCanMend(t *testing.T) {
	library := read(t, "lib", head+"kind: WorkflowTemplate\nmetadata: {name: lib}\nspec: {entrypoint: gone, templates: [{name: t, suspend: {}}]}")
	wantProblems(t, Lint(library, Options{}), "lib:4:8: spec.entrypoint: ")
	wantProblems(t, Lint(library, Options{Lenient: true}), "lib:4:8: warning: spec.entrypoint: ")

	user := append(read(t, "w", head+"kind: Workflow\nmetadata: {name: a-}\nspec: {workflowTemplateRef: {name: lib}}"), library...)
	wantProblems(t, Lint(user, Options{Lenient: true}), "w:3:12: warning: metadata.name: ", "lib:4:8: spec.entrypoint: ")
	wantProblems(t, Lint(user, Options{Lenient: true, Submit: true}), "w:3:12: metadata.name: ", "lib:4:8: spec.entrypoint: ")
}

func TestLenienceJudgesALibraryByWhatItsCallersReach(t *testing.T) {
	library := read(t, "lib.yaml", sharedTemplate)
	const unreached, reached = "spec.templates[0].plugin: ", "lib.yaml:12:30: spec.templates[1].metrics"
	wantProblems(t, Lint(library, Options{Lenient: true}), "lib.yaml:9:7: "+unreached, reached)

	caller := read(t, "f", head+"kind: WorkflowTemplate\nmetadata: {name: a}\nspec: {templates: [{name: a, steps: [[{name: s, templateRef: {name: lib, template: t}}]]}]}")
	wantProblems(t, Lint(append(library, caller...), Options{Lenient: true}), "lib.yaml:9:7: warning: "+unreached, reached)
}
