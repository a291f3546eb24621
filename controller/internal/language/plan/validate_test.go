package plan

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
)

// scenario is one entry of a file in testdata.
type scenario struct {
	Name string `json:"name"`
	// Main is the entrypoint's body. Templates follow it, and then `pass` and `echo`.
	Main      object `json:"main"`
	Templates []any  `json:"templates"`
	// Spec is laid over the spec that those make.
	Spec   object                     `json:"spec"`
	Shared map[string]json.RawMessage `json:"shared"`
	// Want holds the start of each fault and warning.
	Want []string `json:"want"`
	// Runs says that the controller only warns of what plain lint refuses here.
	Runs bool `json:"runs"`
}

const stockTemplates = `
- {name: pass, container: {image: i}}
- name: echo
  inputs: {parameters: [{name: text}]}
  outputs: {parameters: [{name: out, valueFrom: {path: /out}}]}
  container: {image: i, args: ["{{inputs.parameters.text}}"]}`

func (s *scenario) workflow(t *testing.T) *api.Workflow {
	if s.Main == nil {
		s.Main = object{"container": object{"image": "i"}}
	}
	s.Main["name"] = "main"
	stock, _ := parseTree(toJSON(t, stockTemplates))
	whole := object{"entrypoint": "main", "templates": slices.Concat([]any{s.Main}, s.Templates, stock.([]any))}
	for key, value := range s.Spec {
		whole[key] = value
	}
	return &api.Workflow{Spec: encode(whole)}
}

// TestScenarios also holds that the controller refuses exactly what lint does with the same settings.
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.yaml")
	if len(files) == 0 {
		t.Fatal("no scenarios")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var scenarios []scenario
		if err := yaml.UnmarshalStrict(text, &scenarios); err != nil {
			t.Fatal(file, err)
		}
		for _, s := range scenarios {
			t.Run(filepath.Base(file)+"/"+s.Name, func(t *testing.T) {
				specs := map[string]string{}
				for name, data := range s.Shared {
					specs[name] = string(data)
				}
				wf, lib := s.workflow(t), library(t, specs)
				wantFaults(t, Lint(wf, config.Settings{StrictFields: true}, Submitted, lib), s.Want...)
				compileAsLinted(t, wf, config.Settings{StrictFields: true}, lib)
				if p := compileAsLinted(t, wf, config.Settings{}, lib); s.Runs {
					wantWarnings(t, p, s.Want)
				}
			})
		}
	}
}

func compileAsLinted(t *testing.T, wf *api.Workflow, settings config.Settings, lib Library) *Plan {
	t.Helper()
	p, _, compiled := Compile(wf, &config.Config{Settings: settings}, lib)
	linted := Lint(wf, settings, Submitted, lib)
	if !slices.Equal(compiled.filter(Kind.stops), linted.filter(Kind.stops)) {
		t.Errorf("with %+v, Compile found %v, and Lint %v", settings, []Fault(compiled), []Fault(linted))
	}
	if p != nil {
		for _, f := range p.warnings {
			if f.Kind = Warning; !slices.Contains(linted, f) {
				t.Errorf("Lint does not warn of %v", f)
			}
		}
	}
	return p
}

var placeInFault = regexp.MustCompile(`^.*?spec[^:]*:`)

// wantWarnings checks that a workflow runs, with a warning at the place of each of lint's errors.
func wantWarnings(t *testing.T, p *Plan, lintWants []string) {
	t.Helper()
	if p == nil {
		t.Fatal("the controller refuses it")
	}
	warnings := p.TakeWarnings()
	for _, want := range lintWants {
		at := placeInFault.FindString(want)
		if !strings.HasPrefix(want, "warning: ") && !slices.ContainsFunc(warnings, func(w string) bool { return strings.HasPrefix(w, at) }) {
			t.Errorf("no warning at %s in %q", at, warnings)
		}
	}
}

func TestPurposeDecidesWhatMayBeLeftOpen(t *testing.T) {
	wf := workflow(t, `
arguments: {parameters: [{name: later}]}
templates: [{name: a, container: {image: "{{workflow.parameters.elsewhere}}"}}]`)
	const (
		entrypoint = "spec: spec.entrypoint is required"
		variable   = "spec.templates[0].container.image: failed to resolve {{workflow.parameters.elsewhere}}"
	)
	wantFaults(t, Lint(wf, config.Settings{StrictFields: true}, Shared, nil))
	wantFaults(t, Lint(wf, config.Settings{StrictFields: true}, Draft, nil), entrypoint, variable,
		"warning: spec.arguments.parameters[0]: parameter 'later' has no value")
	wantFaults(t, Lint(wf, config.Settings{StrictFields: true}, Submitted, nil), entrypoint, variable,
		"spec.arguments.parameters[0]: later.value or later.valueFrom is required")
}

func TestLocalRunsWarnOfMissingCommands(t *testing.T) {
	wf := workflow(t, `
entrypoint: a
templates:
  - {name: a, container: {image: i, args: [x]}, sidecars: [{name: s, image: i}], initContainers: [{name: j, image: i}]}
  - {name: b, script: {image: i, source: x}}
  - {name: c, containerSet: {containers: [{name: main, image: i, command: [x]}, {name: m, image: i}]}}
  - {name: d, container: {image: i}, podSpecPatch: "containers: [{name: main, command: [x]}]"}`)
	wantFaults(t, Lint(wf, config.Settings{StrictFields: true}, Submitted, nil))
	var want []string
	for _, at := range []string{"[0].container", "[0].sidecars[0]", "[0].initContainers[0]", "[1].script", "[2].containerSet.containers[1]"} {
		want = append(want, "warning: spec.templates"+at+": set `command`")
	}
	wantFaults(t, Lint(wf, config.Settings{StrictFields: true}, Local, nil), want...)
}
