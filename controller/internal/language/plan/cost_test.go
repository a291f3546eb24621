package plan

import (
	"fmt"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
)

const echoTemplate = `{"name": "echo", "inputs": {"parameters": [{"name": "text"}]},
	"container": {"image": "i", "command": ["echo", "{{inputs.parameters.text}}"]}}`

func repeat(n int, part func(i int) string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = part(i)
	}
	return strings.Join(parts, ",")
}

func withMain(body string) *api.Workflow {
	return &api.Workflow{Spec: []byte(`{"entrypoint": "main", "templates": [{"name": "main", ` + body + `},` + echoTemplate + `]}`)}
}

const echoCall = `"template": "echo", "arguments": {"parameters": [{"name": "text", "value": %q}]}`

// shapes are those that cost more than their size in a naive validator.
var shapes = map[string]func(n int) *api.Workflow{
	"steps": func(n int) *api.Workflow {
		return withMain(`"steps": [` + repeat(n, func(i int) string {
			return fmt.Sprintf(`[{"name": "s%d", `+echoCall+`}]`, i, fmt.Sprintf("{{steps.s%d.status}}", i/2))
		}) + `]`)
	},
	"chain of tasks": func(n int) *api.Workflow {
		return withMain(`"dag": {"tasks": [{"name": "t0", "inline": {"suspend": {}}},` + repeat(n, func(i int) string {
			return fmt.Sprintf(`{"name": "t%d", "depends": "t%d", `+echoCall+`}`, i+1, i, fmt.Sprintf("{{tasks.t%d.id}}", i/2))
		}) + `]}`)
	},
	"diamonds of templates": func(n int) *api.Workflow {
		return withMain(`"steps": [[{"name": "a", "template": "t0"}]]},` + repeat(n, func(i int) string {
			return fmt.Sprintf(`{"name": "t%d", "steps": [[{"name": "a", "template": "t%[2]d"}, {"name": "b", "template": "t%[2]d"}]]}`, i,
				i+1)
		}) + fmt.Sprintf(`, {"name": "t%d", "suspend": {}`, n))
	},
}

func TestWorkGrowsLinearly(t *testing.T) {
	for name, shape := range shapes {
		allocations := func(n int) float64 {
			wf := shape(n)
			return testing.AllocsPerRun(1, func() { mustCompile(t, wf, new(config.Config), nil) })
		}
		if small, large := allocations(500), allocations(5000); large > 11*small {
			t.Errorf("%s: ten times the size takes %.0f allocations for %.0f", name, large, small)
		}
	}
}

func TestInlineDepthIsLimited(t *testing.T) {
	const depth = maxInlineDepth + 1
	wf := withMain(strings.Repeat(`"steps": [[{"name": "a", "inline": {`, depth) + `"suspend": {}` + strings.Repeat(`}}]]`, depth))
	if _, _, faults := Compile(wf, new(config.Config), nil); len(faults) != 1 || !strings.Contains(faults[0].Cause, "nested more than 100 deep") {
		t.Errorf("faults = %v", faults)
	}
}

func TestInheritanceIsLimited(t *testing.T) {
	wf := &api.Workflow{Spec: fmt.Appendf(nil, `{"entrypoint": "t0", "templateDefaults": {"podSpecPatch": %q}, "templates": [%s]}`,
		strings.Repeat("x", 1<<19), repeat(10000, func(i int) string { return fmt.Sprintf(`{"name": "t%d", "suspend": {}}`, i) }))}
	if _, _, faults := Compile(wf, new(config.Config), nil); len(faults) != 1 || !strings.Contains(faults[0].Cause, "limit of 8 MiB") {
		t.Errorf("faults = %v", faults)
	}
}

func TestValuesAreLimitedAndTextIsNot(t *testing.T) {
	commas := strings.Repeat("1,", maxSpecValues)
	mustCompile(t, withMain(`"script": {"image": "i", "source": "\\\"`+commas+`"}`), new(config.Config), nil)

	huge := withMain(`"suspend": {}, "sidecars": [` + commas + `1]`)
	_, _, faults := Compile(huge, new(config.Config), nil)
	wantFaults(t, faults, "spec: the spec has more than 150000 values")

	lib := func(Ref) (*api.WorkflowTemplate, bool) { return &api.WorkflowTemplate{Spec: huge.Spec}, true }
	_, _, faults = Compile(withMain(`"steps": [[{"name": "a", "templateRef": {"name": "lib", "template": "main"}}]]`), new(config.Config),
		lib)
	wantFaults(t, faults, "spec.templates[0].steps[0][0].templateRef: WorkflowTemplate lib: the spec has more than")
}

func BenchmarkCompile(b *testing.B) {
	for name, shape := range shapes {
		for _, n := range []int{5, 5000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				wf, cfg := shape(n), new(config.Config)
				b.ReportAllocs()
				for b.Loop() {
					mustCompile(b, wf, cfg, nil)
				}
			})
		}
	}
}

// FuzzCompile holds that a spec made with kubectl, which no lint has seen, cannot cause a panic.
func FuzzCompile(f *testing.F) {
	for _, shape := range shapes {
		f.Add([]byte(shape(2).Spec))
	}
	f.Add([]byte(`{"workflowTemplateRef": {"name": "a"}, "templateDefaults": {"script": {"env": [null]}}, "hooks": {"exit": null}}`))
	f.Add([]byte(`{"templates": [null, 1, {"name": "a", "containerSet": {}, "dag": {"tasks": [{"withItems": [null]}]}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		wf := &api.Workflow{Spec: data}
		lib := func(Ref) (*api.WorkflowTemplate, bool) { return &api.WorkflowTemplate{Spec: data}, true }
		_ = Lint(wf, config.Settings{StrictFields: true}, Shared, lib)
		p, _, faults := Compile(wf, &config.Config{WorkflowDefaults: []byte(`{"spec": {"templateDefaults": {"timeout": "1m"}}}`)}, lib)
		if (p == nil) == (len(faults) == 0) {
			t.Fatalf("plan %v with faults %v", p, faults)
		}
	})
}
