package plan

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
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

// TestScenarios also holds that the controller refuses exactly what lint does.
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
				linted := Lint(wf, config.Settings{StrictFields: true}, Submitted, lib)
				wantFaults(t, linted, s.Want...)

				_, _, compiled := Compile(wf, new(config.Config), lib)
				if errs := slices.DeleteFunc(linted, func(f Fault) bool { return f.Kind == Warning }); len(errs) != len(compiled) {
					t.Errorf("Compile found %v, and Lint %v", []Fault(compiled), []Fault(errs))
				}
			})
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
	wantFaults(t, Lint(wf, config.Settings{StrictFields: true}, Draft, nil), entrypoint, variable, "warning: spec.arguments.parameters[0]: parameter 'later' has no value")
	wantFaults(t, Lint(wf, config.Settings{StrictFields: true}, Submitted, nil), entrypoint, variable, "spec.arguments.parameters[0]: later.value or later.valueFrom is required")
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
