package plan

import (
	"testing"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/internal/argoversion"
)

func TestARefusedTagIsReportedOnceWithItsLikelyMeaning(t *testing.T) {
	wf := workflow(t, `{entrypoint: a, templates: [{name: a, container: {image: "{{inputs.parameter.x}}"}}]}`)
	wantFaults(t, Lint(wf, config.Settings{}, Submitted, nil),
		"spec.templates[0].container.image: failed to resolve {{inputs.parameter.x}}; did you mean {{inputs.parameters.x}}?")
}

func TestASkippedOutputIsNoMistakeWhereItStaysText(t *testing.T) {
	wf := workflow(t, `
entrypoint: a
templates:
  - {name: a, steps: [[{name: s, template: b, when: "false"}], [{name: t, template: b, withParam: "{{steps.s.outputs.result}}"}]]}
  - {name: b, container: {image: i}}`)
	wantFaults(t, Lint(wf, config.Settings{}, Submitted, nil), "warning: spec.templates[0].steps[1][0].withParam: if 's' is skipped")
	wantFaults(t, Lint(wf, config.Settings{Argo: argoversion.Rules{SkippedOutputStaysText: true}}, Submitted, nil))
}

func TestASharedTemplateMayReadItsCallersLabels(t *testing.T) {
	wf := workflow(t, `{templates: [{name: a, container: {image: "{{workflow.labels.x}}{{workflow.outputs.parameters.y}}"}}]}`)
	const label, output = "spec.templates[0].container.image: failed to resolve {{workflow.labels", "spec.templates[0].container.image: failed to resolve {{workflow.outputs"
	wantFaults(t, Lint(wf, config.Settings{}, Shared, nil), "warning: "+label, "warning: "+output)
	wantFaults(t, Lint(wf, config.Settings{StrictFields: true}, Shared, nil), label, output)
}
