package submission

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// stubbedSpec returns the spec of the first document, and its templates by name.
func stubbedSpec(t *testing.T, options Options, texts ...string) (spec object, templates map[string]object) {
	t.Helper()
	options.DefaultNamespace = "default"
	s, err := submit(t, options, texts...)
	if err != nil {
		t.Fatal(err)
	}
	if problems := s.Lint(); problems.Failed() {
		t.Fatal(problems)
	}
	spec, templates = specOf(s.docs[0]), map[string]object{}
	for _, template := range templatesOf(spec) {
		templates[nameOf(template)] = template
	}
	return spec, templates
}

func expect(t *testing.T, got any, want string) {
	t.Helper()
	if text, _ := json.Marshal(got); string(text) != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func TestStubsKeepInputsAndOutputs(t *testing.T) {
	_, got := stubbedSpec(t, Options{Stubs: map[string]string{"train": "echo 1", AllPods: "echo 2"}}, library, workflow)
	train, call := got["train"], got["call"]
	expect(t, train["inputs"], `{"parameters":[{"name":"rate","value":9007199254740993}]}`)
	expect(t, []any{train["serviceAccountName"], train["sidecars"], train["script"]}, `["trainer",null,null]`)
	delete(at[object](train, "container"), "command")
	expect(t, train["container"], `{"args":["echo 1","/out/score","1"],"env":[{"name":"A","value":"b"}],"image":"python"}`)
	expect(t, call["container"], `{"args":["echo 2"],"command":["sh","-c"],"image":"busybox"}`)
	expect(t, call["outputs"], `{"parameters":[{"name":"body","valueFrom":{"default":"none","path":"/tmp/body"}}]}`)
}

func TestPlaceholdersFillOnlyWhatASuccessLeftOut(t *testing.T) {
	for script, want := range map[string]map[string]string{
		"echo own > a; exit 3": {"a": "own\n"},
		"echo own > a":         {"a": "own\n", "out/-b 'c": "[1]\n"},
	} {
		dir := t.TempDir()
		command, args := shell(script, map[string]string{"a": "1", "out": "1", "out/-b 'c": "[1]", "empty/": "1"})
		run := exec.Command(command[0], append(command[1:], args...)...)
		run.Dir = dir
		if output, _ := run.CombinedOutput(); len(output) > 0 || (run.ProcessState.ExitCode() == 3) != strings.Contains(script, "exit") {
			t.Errorf("%s: %s: %s", script, run.ProcessState, output)
		}
		got := map[string]string{}
		for _, name := range []string{"a", "out", "out/-b 'c", "empty"} {
			if text, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
				got[name] = string(text)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(script, diff)
		}
	}
}

func TestLoopsGetLists(t *testing.T) {
	_, got := stubbedSpec(t, Options{Stubs: map[string]string{AllPods: ""}}, argo("Workflow", "w", `
  entrypoint: main
  templates:
    - name: main
      steps:
        - - {name: find-all, template: find}
          - {name: list, template: list}
        - - {name: a, template: each, arguments: {parameters: [{name: things, value: "{{steps.list.outputs.parameters.rows}}"}]}}
          - {name: b, template: list, withParam: "{{=steps['find-all'].outputs.result}}"}
    - name: each
      inputs: {parameters: [{name: things}]}
      steps: [[{name: a, template: find, when: "{{item.id}} > 0", withParam: "{{inputs.parameters.things}}"}]]
    - {name: find, container: {image: a}}
    - name: list
      outputs: {parameters: [{name: rows, valueFrom: {path: /rows}}, {name: count, valueFrom: {path: /count}}]}
      container: {image: a}`))
	expect(t, at[any](got["find"], "container", "args"), `["echo '[1]'"]`)
	expect(t, at[any](got["list"], "container", "args"), `["echo '1'","/mnt/oarlock-stub/rows","[{\"id\":\"1\"}]","/mnt/oarlock-stub/count","1"]`)
}

func TestConditionsAndGatheredResults(t *testing.T) {
	_, got := stubbedSpec(t, Options{Stubs: map[string]string{AllPods: ""}}, argo("Workflow", "w", `
  entrypoint: main
  templates:
    - name: main
      steps:
        - - {name: flip, template: flip}
          - {name: roll, template: roll}
          - {name: many, template: one, withItems: [a, b]}
        - - {name: again, template: main, when: "{{steps.flip.outputs.result}} == edge"}
          - {name: retry, template: main, when: "{{steps.roll.outputs.result}} != 6"}
          - {name: heads, template: build, when: "'{{steps.flip.outputs.result}}' == 'heads'"}
          - {name: tails, template: build, when: "{{steps.flip.outputs.result}} == tails"}
          - {name: each, template: build, when: "{{item.id}} > 0", withParam: "{{steps.many.outputs.result}}"}
    - {name: roll, container: {image: a}}
    - {name: flip, container: {image: a}}
    - {name: one, container: {image: a, workingDir: /work}}
    - {name: build, inputs: {artifacts: [{name: code, path: /src/, git: {repo: a}}]}, container: {image: a, workingDir: /src/app}}`))
	expect(t, at[any](got["roll"], "container", "args"), `["echo '6'"]`)
	expect(t, at[any](got["flip"], "container", "args"), `["echo 'heads'"]`)
	expect(t, at[any](got["one"], "container", "args"), `["echo '{\"id\":\"1\"}'"]`)
	expect(t, []any{at[any](got["one"], "container", "workingDir"), at[any](got["build"], "container", "workingDir")}, `["/work",null]`)
}

const mixed = `
  entrypoint: main
  serviceAccountName: trainer
  synchronization: {semaphores: [{configMapKeyRef: {name: here, key: a}}, {configMapKeyRef: {name: gone, key: b}}]}
  arguments: {artifacts: [{name: for-stub, git: {repo: a}}, {name: for-both, git: {repo: b}}]}
  templates:
    - name: main
      inputs: {artifacts: [{name: for-stub}, {name: for-both}]}
      steps:
        - - {name: a, template: fake, arguments: {artifacts: [{name: in, from: "{{inputs.artifacts.for-stub}}"}]}}
          - {name: b, template: fake, arguments: {artifacts: [{name: in, from: "{{inputs.artifacts.for-both}}"}]}}
          - {name: c, template: real, arguments: {artifacts: [{name: in, from: "{{inputs.artifacts.for-both}}"}]}}
    - &step
      name: real
      inputs: {artifacts: [{name: in, path: /in}]}
      outputs: {artifacts: [{name: model, path: /model, s3: {key: latest}}]}
      retryStrategy: {backoff: {duration: 10m, maxDuration: 1h}}
      memoize: {key: k, cache: {configMap: {name: cache}}}
      container: {image: a, command: [a]}
    - {<<: *step, name: fake}`

func TestRealStepsKeepWhatTheyNeed(t *testing.T) {
	spec, got := stubbedSpec(t, Options{Stubs: map[string]string{"fake": "true"}},
		argo("WorkflowTemplate", "t", mixed), "\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: here}\n")
	expect(t, spec["arguments"], `{"artifacts":[{"name":"for-stub","raw":{"data":"1\n"}},{"git":{"repo":"b"},"name":"for-both"}]}`)
	expect(t, spec["synchronization"], `{"semaphores":[{"configMapKeyRef":{"key":"a","name":"here"}}]}`)
	expect(t, got["real"]["retryStrategy"], `{"backoff":{"duration":"10m","maxDuration":"1h"}}`)
	expect(t, got["fake"]["retryStrategy"], `{"backoff":{"duration":"1s","factor":1,"maxDuration":"10s"}}`)
	expect(t, got["fake"]["outputs"], `{"artifacts":[{"name":"model","path":"/model","s3":{"key":"latest"}}]}`)
}

func TestStubsLeaveARealClustersDataAlone(t *testing.T) {
	for lacked, wantAccount := range map[string]string{"gone": "null", "trainer": `"default"`} {
		lacks := func(_, _, name string) bool { return name == lacked }
		_, got := stubbedSpec(t, Options{Stubs: map[string]string{"fake": "true"}, Lacks: lacks}, argo("WorkflowTemplate", "t", mixed))
		expect(t, []any{got["fake"]["outputs"], got["fake"]["memoize"]}, `[{"artifacts":[{"name":"model","path":"/model"}]},null]`)
		expect(t, readPatch(got["fake"])["serviceAccountName"], wantAccount)
	}
}

func TestStubbedTemplateIsMarkedThoughItsAnnotationsAreNull(t *testing.T) {
	s, err := submit(t, Options{Stubs: map[string]string{AllPods: ""}}, argo("WorkflowTemplate", "t, annotations: null", leaf))
	if err != nil {
		t.Fatal(err)
	}
	expect(t, at[any](parse(s.docs[0].JSON), "metadata", "annotations"), `{"oarlock.dev/stubbed":"true"}`)
}
