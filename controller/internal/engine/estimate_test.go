package engine_test

import (
	"slices"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
)

func TestOnlyAWorkflowWithAnOriginIsEstimated(t *testing.T) {
	const spec = `{steps: [[{name: a, template: t}]], templates: [{name: t, suspend: {duration: "30"}}]}`
	need := engine.Need{Kind: engine.NeedBaseline}
	earlier := start(t, spec).settle()
	if slices.ContainsFunc(earlier.requests, func(r engine.Request) bool { return r.Need == need }) {
		t.Error("a workflow with no origin asked for a baseline")
	}
	took := earlier.wf().Status.FinishedAt.Unix() - earlier.wf().Status.StartedAt.Unix()
	for skip, want := range map[bool]int64{false: took, true: 0} {
		w := start(t, spec)
		w.cfg.Upkeep.SkipEstimates, w.answers[need] = skip, engine.Answer{Baseline: engine.NewBaseline(earlier.wf())}
		w.edit(func(wf *api.Workflow) {
			wf.Name, wf.Labels = "later", map[string]string{api.LabelWorkflowTemplate: "t"}
		})
		if w.settle(); took < 30 || w.wf().Status.EstimatedDuration != want || w.node("a").EstimatedDuration != want {
			t.Errorf("the estimates are %d and %d, want %d", w.wf().Status.EstimatedDuration, w.node("a").EstimatedDuration, want)
		}
	}
}
