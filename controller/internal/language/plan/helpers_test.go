package plan

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

func toJSON(t testing.TB, text string) json.RawMessage {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return data
}

func workflow(t testing.TB, specYAML string) *api.Workflow {
	t.Helper()
	wf := &api.Workflow{Spec: toJSON(t, specYAML)}
	wf.Name = "w"
	return wf
}

// library holds the specs of shared templates. A name that starts "cluster/" is a cluster's.
func library(t testing.TB, specs map[string]string) Library {
	return func(ref Ref) (*api.WorkflowTemplate, bool) {
		text, ok := specs[strings.TrimPrefix(ref.prefix(), "namespaced/")]
		if !ok {
			return nil, true
		}
		return &api.WorkflowTemplate{Spec: toJSON(t, text)}, true
	}
}

func nothingFetched(Ref) (*api.WorkflowTemplate, bool) { return nil, false }

func mustCompile(t testing.TB, wf *api.Workflow, cfg *config.Config, lib Library) *Plan {
	t.Helper()
	p, missing, faults := Compile(wf, cfg, lib)
	if p == nil {
		t.Fatalf("missing %v, faults %v", missing, []Fault(faults))
	}
	return p
}

func mustResolve(t testing.TB, p *Plan, scope Scope, call spec.Step, lib Library) *Template {
	t.Helper()
	tmpl, missing, err := p.Resolve(scope, &call, lib)
	if tmpl == nil {
		t.Fatalf("missing %v, error %v", missing, err)
	}
	return tmpl
}

// wantFaults checks that there is one fault for each wanted text, in any order, and no other.
func wantFaults(t *testing.T, got Faults, want ...string) {
	t.Helper()
	var lines []string
	for _, f := range got {
		line := f.String()
		if !f.Kind.stops() {
			line = "warning: " + line
		}
		lines = append(lines, line)
	}
	all := strings.Join(lines, "\n")
	for _, text := range want {
		if !strings.Contains("\n"+all, "\n"+text) {
			t.Errorf("no fault starts %q", text)
		}
	}
	if len(got) != len(want) || t.Failed() {
		t.Errorf("got %d faults, want %d:\n%s", len(got), len(want), all)
	}
}

func wantJSON(t *testing.T, got any, wantYAML string) {
	t.Helper()
	tree, _ := parseTree(encode(got))
	if got, want := encode(tree), toJSON(t, wantYAML); string(got) != string(want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
