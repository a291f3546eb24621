package plan

import (
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/internal/config"
)

func TestAnArtifactPluginMustBeRegistered(t *testing.T) {
	cfg := &config.Config{ArtifactDrivers: config.ArtifactDrivers{{Name: "known", Image: "i"}}}
	compile := func(entrypoint, plugin string) (*Plan, Faults) {
		p, _, faults := Compile(workflow(t,
			`{entrypoint: `+entrypoint+`, arguments: {parameters: [{name: p, value: known}]}, templates: [{name: idle, suspend: {}},
			{name: save, container: {image: i}, outputs: {artifacts: [{name: a, path: /a, plugin: {name: "`+plugin+`", configuration: c, key: k}}]}}]}`), cfg, nil)
		return p, faults
	}
	for _, plugin := range []string{"known", "{{workflow.parameters.p}}"} {
		_, faults := compile("save", plugin)
		wantFaults(t, faults)
	}
	const unknown = `spec.templates[1].outputs.artifacts[0].plugin.name: artifact driver "other" not found`
	_, faults := compile("save", "other")
	wantFaults(t, faults, unknown)

	// Argo runs a workflow that never comes to that template.
	if p, faults := compile("idle", "other"); p == nil || len(p.warnings) != 1 || !strings.HasPrefix(p.warnings[0].String(), unknown) {
		t.Errorf("want a plan with a warning, got faults %v", []Fault(faults))
	}
}
