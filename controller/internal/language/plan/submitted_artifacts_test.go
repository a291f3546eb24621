package plan

import (
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

func TestRestrictionsKeepArtifactGCFromSubmittedNodes(t *testing.T) {
	rule := &spec.ArtifactGC{GC: storage.GC{Strategy: storage.OnWorkflowDeletion}}
	for name, c := range map[string]struct {
		generation int64
		phase      api.Phase
		collected  bool
	}{
		"submitted":               {1, "", false},
		"submitted as running":    {1, api.Running, false},
		"edited before its start": {2, "", false},
		"started by a controller": {2, api.Running, true},
	} {
		wf := workflow(t, `{workflowTemplateRef: {name: lib}}`)
		listed := []storage.Artifact{{Name: "inherits"}, {Name: "own", GC: &storage.GC{Strategy: storage.OnWorkflowCompletion}}}
		wf.Generation, wf.Status.Phase = c.generation, c.phase
		wf.Status.Nodes = map[string]*api.Node{"n": {Type: api.TypePod, Phase: api.Succeeded, Outputs: &api.Outputs{Artifacts: listed}}}
		DropSubmittedStatus(wf, &config.Config{TemplateReferencing: config.ReferencingStrict})
		for _, a := range wf.Status.Nodes["n"].Outputs.Artifacts {
			if strategy := rule.StrategyFor(a.GC); (strategy != "") != c.collected {
				t.Errorf("%s: artifact %s has strategy %q", name, a.Name, strategy)
			}
		}
	}
}
