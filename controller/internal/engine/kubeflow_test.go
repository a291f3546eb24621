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

func TestKubeflowsRetryBringsBackOnlyTheDaemonsOfAttemptsThatRun(t *testing.T) {
	const inner = `
templates: [{name: inner, steps: [[{name: db, template: server}], [{name: use, template: fail}]]}]`
	const retried = `main: {retryStrategy: {limit: 1}}
`
	t.Run("a DAG goes on with its last attempt", func(t *testing.T) {
		w := start(t, retried+`dag: {tasks: [{name: a, template: inner}]}`+inner)
		w.settle().mend().kfpRetry().settle().expect(`* Succeeded | w(0).a[0].db Succeeded | w(0).a[0].db pods = x | w(1).a[0].db pods = xx`)
	})
	t.Run("steps begin again at their first", func(t *testing.T) {
		w := start(t, retried+`steps: [[{name: a, template: inner}]]`+inner)
		w.settle().mend().kfpRetry().settle().expect(`* Succeeded | w(0)[0].a[0].db pods = xx | w(1)[0].a[0].db absent`)
	})
	t.Run("and a later attempt gets its daemon when it comes", func(t *testing.T) {
		w := start(t, retried+`steps: [[{name: a, template: inner}]]`+inner)
		w.settle().kfpRetry().settle().expect(`* Failed | w(0)[0].a[0].db pods = xx | w(1)[0].a[0].db pods = xx`)
	})
}

func TestARunThatEndsBeforeItsRootIsMadeAgainCanBeRetried(t *testing.T) {
	for kind, retry := range retryKinds {
		t.Run(kind, func(t *testing.T) {
			w := start(t, "steps: [[{name: a, template: ok}, {name: b, template: fail}]]\n"+takesMutex)
			w.settle().lockedOut(mutex).kfpRetry().settle().shutDown(terminate).settle().expect(`* Failed | w Failed | a Succeeded`)
			retry(w.lockedOut("").mend()).settle().expect(`* Succeeded | w type = Steps | a pods = x | b pods = xx`)
		})
	}
}

func TestARootThatAMemoizedResubmitHasKeptIsNoStandIn(t *testing.T) {
	w := start(t, `{entrypoint: ok, onExit: fail, hooks: {h: {expression: "true", template: ok}}}`)
	before := len(w.settle().started)
	w.mend().resubmitMemoized().settle().expect(`* Succeeded`)
	if again := w.started[before:]; len(again) != 1 || again[0].nodeName != "w.onExit" {
		t.Errorf("want only the exit handler to run again; got %d pods:\n%s", len(again), w.tree())
	}
}
