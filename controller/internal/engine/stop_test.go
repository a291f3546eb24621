package engine_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// archiving gives every step an archived log.
const archiving = "\ntemplateDefaults: {archiveLocation: {archiveLogs: true, s3: {endpoint: e, bucket: b, key: k}}}\n"

// obeyStop ends the pod as a stop does, with the given artifacts stored.
func (f *fakePod) obeyStop(now time.Time, artifacts ...string) {
	report := wire.Report{Artifacts: artifacts}
	f.set(corev1.PodFailed, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: 143, StartedAt: stored(f.created), FinishedAt: stored(now), Message: report.Frame(),
	}})
	f.stage = 2
}

func (w *world) expectLog(name string, want bool) {
	w.t.Helper()
	outputs := w.node(name).Outputs
	if got := outputs != nil && storage.Find(outputs.Artifacts, "main-logs") != nil; got != want {
		w.t.Errorf("%s has the outputs %s", name, encode(w.t, outputs))
	}
}

func TestAStoppedStepListsItsLog(t *testing.T) {
	for way, message := range map[int]string{
		stop: "workflow shutdown with strategy:  Stop", terminate: "workflow shutdown with strategy:  Terminate", zeroDeadline: "Step exceeded its deadline",
	} {
		inBoth(t, archiving, []string{`a, template: slow`}, func(w *world) {
			w.reach("a", api.Running).shutDown(way).reconcile()
			w.expect(`* Running | a Running | a message = Stopping: ` + message)
			w.pod("a").obeyStop(w.now, "main-logs")
			w.settle().expect(`* Failed | a Failed | a message = `+message).expectLog("a", true)
		})
	}
}

func TestTheExitHandlerGetsAStoppedStepsArtifact(t *testing.T) {
	w := start(t, archiving+`steps: [[{name: a, template: t}]]
hooks: {exit: {template: use, arguments: {artifacts: [{name: in, from: "{{workflow.outputs.artifacts.g}}"}]}}}
templates:
- {name: t, outputs: {artifacts: [{name: out, path: /out, globalName: g}]}, container: {image: i, command: [c], env: [{name: DO, value: serve}]}}
- {name: use, inputs: {artifacts: [{name: in, path: /in}]}, container: {image: i, command: [c]}}`)
	w.reach("a", api.Running).shutDown(stop).reconcile()
	w.expect(`w.onExit absent`).pod("a").obeyStop(w.now, "out")
	w.settle().expect(`* Failed | w.onExit Succeeded`)
}

func TestADaemonListsItsLogAndHoldsUpOnlyTheWorkflowsEnd(t *testing.T) {
	inBoth(t, archiving+`templates: [{name: t, steps: [[{name: db, template: server}]]}]`, []string{`a, template: t`, `b, template: ok`}, func(w *world) {
		w.reach("b", api.Succeeded).expect(`* Running | w Succeeded | db Running | db message = Stopping: the daemon is no longer needed`)
		w.pod("db").obeyStop(w.now, "main-logs")
		w.settle().expect(`* Succeeded | db Succeeded | db message =`).expectLog("db", true)
	})
}

func TestAPodThatNeverReportsDoesNotHangTheWorkflow(t *testing.T) {
	stopped := func() *world {
		w := start(t, archiving+`entrypoint: t
templates: [{name: t, container: {image: i, command: [c], env: [{name: DO, value: serve}]}}]`).reach("w", api.Running).shutDown(terminate)
		w.reconcile()
		return w.expect(`* Running`)
	}
	const want = `* Failed | w Failed | w message = workflow shutdown with strategy:  Terminate`
	stopped().settle().expect(want).expectLog("w", false)

	w := stopped()
	w.pod("w").lose(engine.PodFact{Gone: true})
	w.reconcile()
	w.expect(want)

	w = stopped()
	w.run.Abort(w.now, api.Error, "it panicked")
	w.expect(`* Error | w Failed`).checkEnd()
}
