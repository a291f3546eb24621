package plan

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/internal/argoversion"
)

func TestWhatArgoRefusesIsRefused(t *testing.T) {
	for main, want := range map[string]string{
		`container: {image: i, args: [10]}`: "expected a string",
		`steps: [[{name: s, inline: {steps: [[{name: t, template: b}, {name: t, template: b}]]}}]]`: "name 't' is not unique",
		`contianer: {image: i}`: `unknown field "contianer" is ignored; did you mean "container"?`,
		`container: {image: i}, inputs: {artifacts: [{name: a, path: "{{item.x}}", raw: {}}]}`:                  "failed to resolve {{item.x}}",
		`steps: [[{name: s, inline: {suspend: {duration: "{{workflow.x}}"}}}]]`:                                 "failed to resolve {{workflow.x}}",
		`steps: [[{name: s, template: b, hooks: {h: {template: b}}}]]`:                                          "Expression required",
		`dag: {tasks: [{name: s, template: b}, {name: t, template: b, depends: s and s}]}`:                      "invalid depends",
		`dag: {tasks: [{name: s, template: b}, {name: t, template: b, depends: s.Success}]}`:                    "is invalid",
		`dag: {tasks: [{name: s, template: b}, {name: t, template: b, dependencies: [s.Failed]}]}`:              "not defined",
		`dag: {tasks: [{name: s, template: b, arguments: {parameters: [{name: p, value: "{{tasks.s.id}}"}]}}]}`: "missing dependency",
	} {
		wf := workflow(t, `{entrypoint: a, templates: [{name: a, `+main+`}, {name: b, suspend: {}}]}`)
		if _, _, faults := Compile(wf, new(config.Config), nil); !strings.Contains(faults.Error(), want) {
			t.Errorf("%s: got %v, want %q", main, []Fault(faults), want)
		}
	}
}

func TestFieldsAreMatchedAsArgoMatchesThem(t *testing.T) {
	cfg := &config.Config{WorkflowDefaults: toJSON(t, `spec: {ServiceAccountName: usual, nodeSelector: {spot: true}, retired: 1}`)}
	wf := workflow(t, `
entrypoint: a
Parallelism: 1
templates:
- name: a
  failfast: false
  resubmitPendingPods: false
  steps: [[{name: s, template: b, When: "false", arguments: {Parameters: [{name: p, VALUE: v}]}}]]
- {name: b, inputs: {parameters: [{name: p}]}, container: {image: i, ports: [{containerPort: 1, hostIp: null}]}}`)
	p := mustCompile(t, wf, cfg, nil)
	wantJSON(t, p.Spec, `{entrypoint: a, serviceAccountName: usual, nodeSelector: {spot: "true"}}`)
	wantJSON(t, mustResolve(t, p, Scope{}, spec.Step{Template: "a"}, nil).Steps,
		`[[{name: s, template: b, arguments: {parameters: [{name: p, value: v}]}}]]`)
	wantFaults(t, p.warnings,
		`warning: spec.Parallelism: unknown field "Parallelism" is ignored; did you mean "parallelism"?`,
		`warning: workflowDefaults.spec.retired: unknown field "retired" is ignored`,
		`warning: spec.templates[0].failfast: unknown field`,
		`warning: spec.templates[0].steps[0][0].When: unknown field`)

	cfg.StrictFields = true
	if p, _, _ := Compile(workflow(t, `{`+onePod+`}`), cfg, nil); p != nil {
		t.Error("strict fields let the defaults pass")
	}
}

func TestUnknownFieldsOfStepsAreNotCopiedIntoAWorkflow(t *testing.T) {
	const (
		written  = `{name: a, old: 1, dag: {tasks: [{name: t, old: 1, inline: {steps: [[{name: s, old: 1, inline: {suspend: {}}}]]}}]}}`
		readable = `{name: a, old: 1, dag: {tasks: [{name: t, old: 1, inline: {steps: [[{name: s, inline: {suspend: {}}}]]}}]}}`
	)
	lib := library(t, map[string]string{"lib": `{entrypoint: a, templates: [` + written + `]}`})
	wf := workflow(t, `{workflowTemplateRef: {name: lib}}`)
	p := mustCompile(t, wf, new(config.Config), lib)
	if warnings := p.TakeWarnings(); len(warnings) != 3 {
		t.Errorf("at the start: %q", warnings)
	}
	persist(p, wf)
	wantJSON(t, parseObject(wf.Status.StoredWorkflowTemplateSpec)["templates"], `[`+readable+`]`)

	wf.Status.Phase = api.Running
	p = mustCompile(t, wf, &config.Config{TemplateReferencing: config.ReferencingSecure}, nil)
	if _, faults := p.Verify(lib); faults != nil || p.TakeWarnings() != nil {
		t.Errorf("once it has started: %v", faults)
	}
	mustResolve(t, p, Scope{Name: "lib"}, spec.Step{Template: "a"}, lib)
	if warnings := p.TakeWarnings(); len(warnings) != 3 || !persist(p, wf) {
		t.Errorf("for a template first used at run time: %q", warnings)
	}
	wantJSON(t, wf.Status.StoredTemplates["namespaced/lib/a"], readable)

	c, _ := ReadCron(&metav1.ObjectMeta{}, toJSON(t, `workflowSpec: {templates: [`+written+`]}`), time.UTC, config.Settings{})
	wantJSON(t, c.Workflow(time.Time{}).Spec, `templates: [`+readable+`]`)
}

func TestADependsThatDoesNotParseIsAnErrorOnceReached(t *testing.T) {
	p := mustCompile(t, workflow(t, `{entrypoint: a, templates: [{name: a, suspend: {}},
		{name: b, dag: {tasks: [{name: s, template: a}, {name: t, template: a, depends: "s, s"}]}}]}`), new(config.Config), nil)
	if _, _, err := p.Resolve(Scope{}, &spec.Step{Template: "b"}, nil); err == nil || !strings.Contains(err.Error(), "invalid depends") {
		t.Errorf("got %v", err)
	}
}

func TestTheLastOfARepeatedArgumentWins(t *testing.T) {
	wf := workflow(t, `{workflowTemplateRef: {name: lib}, arguments: {parameters: [{name: p, value: a}, {name: q, value: b}, {name: p, value: c}]}}`)
	p := mustCompile(t, wf, new(config.Config), library(t, map[string]string{"lib": `{` + onePod + `}`}))
	wantJSON(t, p.Spec.Arguments.Parameters, `[{name: p, value: c}, {name: q, value: b}]`)
}

func TestOldVersionsLetFaultsInSharedTemplatesPass(t *testing.T) {
	lib := library(t, map[string]string{"lib": `templates: [{name: a, container: {image: "{{inputs.parameters.x}}"}}]`})
	wf := workflow(t, `{entrypoint: a, templates: [{name: a, steps: [[{name: s, templateRef: {name: lib, template: a}}]]}]}`)
	for version, runs := range map[string]bool{"3.4": true, "3.5.13": true, "3.5": false, "4.1": false} {
		cfg := new(config.Config)
		cfg.Argo, _ = argoversion.Parse(version)
		if p, _, faults := Compile(wf, cfg, lib); (p != nil) != runs {
			t.Errorf("%s: %v", version, []Fault(faults))
		}
	}
}

func TestTheWarningsMessageIsBounded(t *testing.T) {
	if got := AddWarnings("a: x", []string{"a: x", "b: y", "b: y"}); got != "a: x; b: y" {
		t.Errorf("got %q", got)
	}
	var many []string
	for i := range 1000 {
		many = append(many, strconv.Itoa(i)+strings.Repeat("😀", 1000))
	}
	for _, warnings := range [][]string{many, slices.Concat([]string{"short"}, many)} {
		message := AddWarnings("", warnings)
		if len(message) > maxWarningMessage || !strings.HasSuffix(message, moreWarnings) || AddWarnings(message, []string{"new"}) != message {
			t.Errorf("got %d bytes: %s", len(message), message)
		}
	}
}
