package engine_test

import (
	"testing"

	"oarlock.dev/oarlock/controller/api"
)

// Kubeflow Pipelines 2.17 gives every template a retry strategy, so each DAG is an attempt of a Retry node.
func TestKubeflowsRetryResumesTheLastAttemptOfADAG(t *testing.T) {
	w := start(t, `
templateDefaults: {retryStrategy: {limit: 1}}
dag: {tasks: [{name: a, template: ok}, {name: b, template: inner, depends: a}]}
templates: [{name: inner, dag: {tasks: [{name: c, template: fail}]}}]`)
	w.settle().expect(`* Failed | w(0) Failed | w(1) Failed`)
	before := len(w.started)

	w.mend().kfpRetry().settle().expect(`* Succeeded | w children = w(0) w(1) | w(0) message ~ a later attempt | w(1) Succeeded`)
	if again := w.started[before:]; len(again) != 1 || again[0].nodeName != "w(1).b(1).c(0)" {
		t.Errorf("want one more pod, in the last attempt of each DAG; got %d:\n%s", len(again), w.tree())
	}
}

func TestKubeflowsRetryOfABriefRunLeavesWhatSucceeded(t *testing.T) {
	w := start(t, `{steps: [[{name: a, template: fail, continueOn: {failed: true}}]], onExit: fail}`)
	w.settle().expect(`* Failed | w Succeeded`).mend().kfpRetry().edit(func(wf *api.Workflow) {
		wf.Status.StartedAt = stored(api.EndingOf(&wf.ObjectMeta).At)
	})
	before := len(w.started)
	w.settle().expect(`* Succeeded`)
	if again := w.started[before:]; len(again) != 1 || again[0].nodeName != "w.onExit" {
		t.Errorf("want only the exit handler to run again; got %d pods:\n%s", len(again), w.tree())
	}
}
