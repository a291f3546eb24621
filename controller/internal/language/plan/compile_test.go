package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const onePod = `"entrypoint": "a", "templates": [{"name": "a", "container": {"image": "i"}}]`

func TestDefaultsRewriteASpecOnlyToChangeIt(t *testing.T) {
	const raw = `{` + onePod + `, "serviceAccountName": "own", "archiveLogs": false, "activeDeadlineSeconds": 9007199254740993}`
	wf := &api.Workflow{Spec: json.RawMessage(raw)}
	cfg := &config.Config{WorkflowDefaults: toJSON(t, `spec: {serviceAccountName: other, arguments: {}}`)}
	if persist(mustCompile(t, wf, cfg, nil), wf) || string(wf.Spec) != raw {
		t.Errorf("the spec became %s", wf.Spec)
	}

	wf.Labels = map[string]string{"a": "own"}
	cfg.WorkflowDefaults = toJSON(t, `{metadata: {labels: {a: other, b: other}, finalizers: [audit]}, spec: {parallelism: 3}}`)
	p := mustCompile(t, wf, cfg, nil)
	if string(wf.Spec) != raw {
		t.Error("Compile edited the workflow")
	}
	if !persist(p, wf) || persist(p, wf) {
		t.Error("TakeEdits must return each edit exactly once")
	}
	for _, want := range []string{`"parallelism":3`, `"archiveLogs":false`, `9007199254740993`} {
		if !strings.Contains(string(wf.Spec), want) {
			t.Errorf("%s lacks %s", wf.Spec, want)
		}
	}
	wantJSON(t, wf.Labels, `{a: own, b: other}`)
	wantJSON(t, wf.Finalizers, `[audit]`)

	wf.Status.Phase = api.Running
	cfg.WorkflowDefaults = toJSON(t, `spec: {priority: 1}`)
	if mustCompile(t, wf, cfg, nil).Spec.Priority != nil {
		t.Error("new defaults reached a running workflow")
	}
}

func TestFaultyDefaultsAreNamed(t *testing.T) {
	cfg := &config.Config{WorkflowDefaults: toJSON(t, `spec: {templateDefaults: {archiveLocation: {plugin: p}}}`)}
	_, _, faults := Compile(workflow(t, `{`+onePod+`}`), cfg, nil)
	wantFaults(t, faults, "workflowDefaults.spec.templateDefaults.archiveLocation.plugin: expected")
}

func TestWorkflowTemplateRef(t *testing.T) {
	lib := library(t, map[string]string{"cluster/lib": `{` + onePod + `, suspend: true, priority: 1, arguments: {parameters: [
		{name: a, valueFrom: {configMapKeyRef: {name: c, key: k}}}, {name: b, value: shared}]}}`})
	cfg := &config.Config{WorkflowDefaults: toJSON(t,
		`spec: {priority: 2, parallelism: 2, arguments: {parameters: [{name: b, value: default}]}}`)}
	wf := workflow(t, `{workflowTemplateRef: {name: lib, clusterScope: true}, arguments: {parameters: [{name: a, value: own}]}}`)
	original := string(wf.Spec)

	if _, missing, _ := Compile(wf, cfg, nothingFetched); !slices.Equal(missing, []Ref{{Cluster: true, Name: "lib"}}) {
		t.Errorf("missing = %v", missing)
	}
	if _, _, faults := Compile(wf, cfg, library(t, nil)); faults.Phase() != api.Error || faults.Error() != `clusterworkflowtemplate.argoproj.io "lib" not found` {
		t.Errorf("%s: %v", faults.Phase(), faults)
	}

	p := mustCompile(t, wf, cfg, lib)
	persist(p, wf)
	wantJSON(t, wf.Status.StoredWorkflowTemplateSpec, `{`+onePod+`, priority: 1, parallelism: 2,
		workflowTemplateRef: {name: lib, clusterScope: true}, arguments: {parameters: [{name: a, value: own}, {name: b, value: shared}]}}`)
	if string(wf.Spec) != original || wf.Labels[api.LabelClusterWorkflowTemplate] != "lib" || p.ScopeName(Scope{}) != "local/" {
		t.Errorf("spec %s, labels %v, scope %s", wf.Spec, wf.Labels, p.ScopeName(Scope{}))
	}

	// Clients edit the workflow's own spec while it runs.
	wf.Status.Phase = api.Running
	wf.Spec = toJSON(t, `{workflowTemplateRef: {name: lib, clusterScope: true}, suspend: true, shutdown: Stop, activeDeadlineSeconds: 0, priority: 9}`)
	p = mustCompile(t, wf, cfg, nil)
	if s := p.Spec; !*s.Suspend || s.Shutdown != spec.Stop || *s.ActiveDeadlineSeconds != 0 || *s.Priority != 1 || !persist(p, wf) {
		t.Errorf("spec = %s", encode(s))
	}
	wf.Spec = json.RawMessage(original)
	if s := mustCompile(t, wf, cfg, nil).Spec; s.Suspend != nil || s.ActiveDeadlineSeconds != nil {
		t.Errorf("after a resume, spec = %s", encode(s))
	}
}

func TestRestrictions(t *testing.T) {
	specs := map[string]string{"lib": `{` + onePod + `}`}
	lib, cfg := library(t, specs), &config.Config{TemplateReferencing: config.ReferencingSecure}
	for text, want := range map[string]string{
		`{` + onePod + `}`: "workflows must use workflowTemplateRef",
		`{workflowTemplateRef: {name: lib}, podSpecPatch: x, hostNetwork: false, priority: 1}`: "fields [HostNetwork PodSpecPatch] are not permitted",
		`{workflowTemplateRef: {name: lib}, ` + onePod + `}`:                                   "fields [Templates] are not permitted",
	} {
		if _, _, faults := Compile(workflow(t, text), cfg, lib); faults.Phase() != api.Error || !strings.HasPrefix(faults.Error(), want) {
			t.Errorf("%s: got %s, %v", text, faults.Phase(), faults)
		}
	}

	wf := workflow(t, `{workflowTemplateRef: {name: lib}}`)
	persist(mustCompile(t, wf, cfg, lib), wf)
	wf.Status.Phase, wf.Spec = api.Running, toJSON(t, `{workflowTemplateRef: {name: lib}, suspend: true}`)
	p := mustCompile(t, wf, cfg, lib)
	if missing, faults := p.Verify(lib); missing != nil || faults != nil {
		t.Errorf("an unchanged template gave %v, %v", missing, faults)
	}
	specs["lib"] = `{` + onePod + `, serviceAccountName: admin}`
	_, faults := p.Verify(lib)
	wantFaults(t, faults, "spec.workflowTemplateRef: WorkflowSpec may not change during execution")
}

func TestAnOperatorMayAllowMoreOverrides(t *testing.T) {
	cfg := &config.Config{TemplateReferencing: config.ReferencingStrict}
	cfg.AllowedOverrides = []string{"hostNetwork"}
	wf := workflow(t, `{workflowTemplateRef: {name: lib}, hostNetwork: true, schedulerName: x}`)
	_, _, faults := Compile(wf, cfg, library(t, map[string]string{"lib": `{` + onePod + `}`}))
	wantFaults(t, faults, "spec: fields [SchedulerName] are not permitted")
	if err := CheckOverrides([]string{"podSpecPatch", "archiveLogs"}); err != nil {
		t.Error(err)
	}
	if CheckOverrides([]string{"PodSpecPatch"}) == nil {
		t.Error("a misspelt field was allowed")
	}
}

func TestSharedTemplatesAreFrozen(t *testing.T) {
	specs := map[string]string{"lib": `
podMetadata: {labels: {a: shared, b: shared}}
templates:
- {name: outer, steps: [[{name: s, template: inner}, {name: t, inline: {suspend: {}}}]]}
- {name: inner, container: {image: first}, metadata: {labels: {a: own}}}
- {name: spare, container: {image: first}}
- {name: faulty, suspend: {}, archiveLocation: {plugin: p}}`}
	lib, cfg, scope := library(t, specs), new(config.Config), Scope{Name: "lib"}
	wf := workflow(t, `{entrypoint: a, templates: [{name: a, steps: [[
		{name: s, templateRef: {name: lib, template: outer}}, {name: t, templateRef: {name: lib, template: inner}}]]}]}`)
	if _, missing, _ := Compile(wf, cfg, nothingFetched); !slices.Equal(missing, []Ref{scope}) {
		t.Errorf("missing = %v", missing)
	}
	persist(mustCompile(t, wf, cfg, lib), wf)
	wantJSON(t, slices.Sorted(maps.Keys(wf.Status.StoredTemplates)),
		`[namespaced/lib/inline/t, namespaced/lib/inner, namespaced/lib/outer]`)

	specs["lib"] = strings.ReplaceAll(specs["lib"], "first", "second")
	wf.Status.Phase = api.Running
	p := mustCompile(t, wf, cfg, nil)
	wantJSON(t, mustResolve(t, p, scope, spec.Step{Template: "inner"}, nil).Template,
		`{name: inner, container: {name: "", image: first, resources: {}}, metadata: {labels: {a: own, b: shared}}}`)

	spare := mustResolve(t, p, Scope{}, spec.Step{TemplateRef: &api.TemplateRef{Name: "lib", Template: "spare"}}, lib)
	if spare.Container.Image != "second" || spare.Scope != scope || !persist(p, wf) || wf.Status.StoredTemplates["namespaced/lib/spare"] == nil {
		t.Errorf("a template first used at run time: %s in %v, stored %s", encode(spare.Template), spare.Scope, wf.Status.StoredTemplates)
	}
	if _, _, err := p.Resolve(scope, &spec.Step{Template: "faulty"}, lib); err == nil || !strings.Contains(err.Error(), "spec.templates[3].archiveLocation.plugin") {
		t.Errorf("error = %v", err)
	}
	for _, scope := range []Scope{{}, scope, {Cluster: true, Name: "c"}} {
		if got := ParseScope(p.ScopeName(scope)); got != scope {
			t.Errorf("%s is read as %v", p.ScopeName(scope), got)
		}
	}
}

func TestTemplateDefaults(t *testing.T) {
	p := mustCompile(t, workflow(t, `
entrypoint: a
templateDefaults:
  retryStrategy: {limit: 2, retryPolicy: Always}
  container: {image: default, env: [{name: A, value: default}, {name: B, value: default}]}
  script: {image: default}
templates:
- {name: a, retryStrategy: {limit: 0}, container: {env: [{name: B, value: own}]}}
- {name: b, suspend: {}}`), new(config.Config), nil)
	wantJSON(t, mustResolve(t, p, Scope{}, spec.Step{Template: "a"}, nil).Template,
		`{name: a, retryStrategy: {limit: 0, retryPolicy: Always},
		container: {name: "", image: default, resources: {}, env: [{name: A, value: default}, {name: B, value: own}]}}`)
	wantJSON(t, mustResolve(t, p, Scope{}, spec.Step{Template: "b"}, nil).Template,
		`{name: b, suspend: {}, retryStrategy: {limit: 2, retryPolicy: Always}}`)
	inline := mustResolve(t, p, Scope{}, spec.Step{Inline: &spec.Template{Script: &spec.Script{Source: "s"}}}, nil)
	if inline.Script.Image != "default" || inline.Container != nil {
		t.Errorf("inline = %s", encode(inline.Template))
	}
}

func TestUsesResult(t *testing.T) {
	for text, want := range map[string]bool{
		"{{steps.a.outputs.result}}":                         true,
		"{{=steps['a'].outputs.result}}":                     true,
		`steps["a"]["outputs"]["result"]`:                    true,
		"tasks?.a?.outputs?.result":                          true,
		"{{steps.{{item}}.outputs.result}}":                  true,
		"{{=steps[inputs.parameters['x']].outputs.result}}":  true,
		"{{steps.a-b.outputs.result}}":                       false,
		"{{=steps['b'].outputs.result}}":                     false,
		"{{steps.a.outputs.parameters.result}} steps.a.exit": false,
	} {
		tmpl := Template{Template: &spec.Template{Steps: [][]spec.Step{{{When: text}}}}}
		if got := tmpl.UsesResult("a"); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestMessageIsBounded(t *testing.T) {
	steps := strings.Repeat(`{name: `+strings.Repeat("x", 5000)+`, template: gone}, `, 300)
	_, _, faults := Compile(workflow(t, `{entrypoint: a, templates: [{name: a, steps: [[`+steps+`]]}]}`), new(config.Config), nil)
	if message := faults.Error(); len(faults) != maxFaults || len(message) > 5000 || !strings.HasPrefix(message, "invalid spec: ") || faults.Phase() != api.Failed {
		t.Errorf("%d faults, %s, with a message of %d bytes", len(faults), faults.Phase(), len(message))
	}
}

// persist makes the plan's edits, as the engine does, and reports whether there were any.
func persist(p *Plan, wf *api.Workflow) bool {
	edits := p.TakeEdits(wf)
	for _, edit := range edits {
		edit(wf)
	}
	return len(edits) > 0
}
