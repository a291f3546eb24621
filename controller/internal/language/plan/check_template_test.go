package plan

import (
	"fmt"
	"testing"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

func TestEveryTemplateTypeIsValidated(t *testing.T) {
	// Each template has one mistake, which only its own case in checkByType finds.
	mistakes := map[string]struct{ value, want string }{
		"container":    {`{}`, "spec.templates[0].container: container.image may not be empty"},
		"containerSet": {`{containers: []}`, "spec.templates[0].containerSet.containers: containers must have at least one"},
		"steps":        {`[[{name: s}]]`, "spec.templates[0].steps[0][0]: template or templateRef is required"},
		"script":       {`{source: x}`, "spec.templates[0].script: script.image may not be empty"},
		"dag":          {`{tasks: []}`, "spec.templates[0].dag: a DAG must have at least one task"},
		"suspend":      {`{}, timeout: 1s`, "spec.templates[0].timeout: Suspend template doesn't support timeout"},
		"resource":     {`{action: create}`, "spec.templates[0].resource: either manifest or manifestFrom"},
		"data":         {`{transformation: [{expression: "1 +"}]}`, "warning: spec.templates[0].data.transformation[0].expression"},
		"http":         {`{url: u, successCondition: "1 +"}`, "warning: spec.templates[0].http.successCondition"},
		"plugin":       {`{a: 1, b: 2}`, "spec.templates[0].plugin: expected exactly one key"},
	}
	for _, name := range spec.TemplateTypes {
		t.Run(name, func(t *testing.T) {
			mistake, ok := mistakes[name]
			if !ok {
				t.Fatal("give this type a case in checkByType, and add a mistake here that the case finds")
			}
			wf := workflow(t, fmt.Sprintf(`{entrypoint: a, templates: [{name: a, %s: %s}]}`, name, mistake.value))
			wantFaults(t, Lint(wf, config.Settings{StrictFields: true}, Submitted, nil), mistake.want)
		})
	}
}
