package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
)

func (w *world) pod(name string) *fakePod { return w.pods[w.node(name).ID] }

func TestShortStepsCostOneCommitEach(t *testing.T) {
	inBoth(t, ``, []string{`a, template: ok`, `b, say(x)!`, `c, template: ok`}, func(w *world) {
		if w.settle(); w.commits != 4 || len(w.requests) > 0 {
			w.t.Errorf("%d commits, and the requests %v", w.commits, w.requests)
		}
	})
}

func TestLastingStepIsRecordedAsRunning(t *testing.T) {
	w := start(t, `entrypoint: slow`).reach("w", api.Running)
	if lasted := w.now.Sub(epoch); lasted > 2*time.Second || w.node("w").HostNodeName == "" || w.wf().Status.Conditions[0].Status != "True" {
		t.Errorf("after %v: %s", lasted, w.stored)
	}
}

func TestEvents(t *testing.T) {
	var reasons []string
	for _, e := range start(t, `entrypoint: fail`).settle().events {
		reasons = append(reasons, e.Type+" "+e.Reason)
	}
	const want = "Normal WorkflowRunning, Normal WorkflowNodeRunning, Warning WorkflowNodeFailed, Warning WorkflowFailed"
	if got := strings.Join(reasons, ", "); got != want {
		t.Errorf("got %s", got)
	}
}

func TestCauseOfAWaitIsShown(t *testing.T) {
	start(t, `steps: [[{name: a, do(stuck)!}]]`).settle().expect(`a Pending | a message = ErrImagePull: no such image | * message = a: ErrImagePull: no such image`)

	w := start(t, `steps: [[{name: a, template: ok}]]`)
	w.refuse = func(*corev1.Pod) engine.PodFact { return engine.PodFact{CreateError: "exceeded quota"} }
	if w.settle().settle().expect(`a message = Waiting to create pod: exceeded quota | * message ~ exceeded quota`); w.commits != 1 {
		t.Errorf("trying again cost %d commits", w.commits-1)
	}
	w.refuse = nil
	w.reconcile()
	w.expect(`a message = | * message =`).settle().expect(`* Succeeded`)
}

func TestPodsThatTheClusterRefusesOrTakes(t *testing.T) {
	w := start(t, `entrypoint: ok`)
	w.refuse = func(*corev1.Pod) engine.PodFact { return engine.PodFact{CreateError: "invalid", Permanent: true} }
	w.settle().expect(`* Error | w message = invalid | * message = error in entry template execution: invalid`)

	w = start(t, retrying(`{limit: 1, retryPolicy: OnError}`, "sleep 9")).reach("w(0)", api.Running)
	w.pod("w(0)").lose(engine.PodFact{Gone: true, Cause: "preempted"})
	w.settle().expect(`* Succeeded | w(0) Error | w(0) message = preempted`)

	w = start(t, `entrypoint: ok`).reach("w", api.Pending)
	w.pod("w").lose(engine.PodFact{NeverStarted: true})
	w.settle().expect(`* Succeeded | w pods = xx`)
}

func TestFailedPodRestart(t *testing.T) {
	w := start(t, `entrypoint: ok`)
	w.cfg.FailedPodRestart = config.FailedPodRestart{Enabled: true, MaxRestarts: 2}
	for w.reconcile(); !w.finished(); w.reconcile() {
		w.pod("w").evict()
	}
	w.expect(`* Failed | * message ~ low on memory | w pods = xxx`)
}

func TestTimeouts(t *testing.T) {
	template := func(fields, do string) string {
		return `{entrypoint: t, templates: [{name: t, ` + fields + `, container: {image: i, command: [c], env: [{name: DO, value: ` + do + `}]}}]}`
	}
	runScenarios(t, map[string]scenario{
		"timeout while pending":         {template(`timeout: 10s`, "stuck"), `* Failed | * message = timeout`},
		"pendingTimeout":                {template(`pendingTimeout: 10s, retryStrategy: {limit: 1}`, "stuck"), `w(0) message = timeout | w(1) message = timeout`},
		"pendingTimeout spares running": {template(`pendingTimeout: 1s`, "sleep 20"), `* Succeeded`},
	})
	if got := start(t, template(`timeout: 10s`, "ok")).settle().started[0].fact.Pod.Spec.ActiveDeadlineSeconds; got == nil || *got < 10 || *got > 11 {
		t.Errorf("the pod's deadline is %s", encode(t, got))
	}
}

func TestCommandComesFromTheImage(t *testing.T) {
	w := start(t, `{entrypoint: t, templates: [{name: t, container: {image: i}, outputs: {parameters: [{name: out, valueFrom: {path: /o}}]}}]}`)
	w.settle().expect(`* Error | * message ~ image i`)

	again := start(t, `{entrypoint: t, templates: [{name: t, container: {image: i}, outputs: {parameters: [{name: out, valueFrom: {path: /o}}]}}]}`)
	again.answers[w.requests[0].Need] = engine.Answer{Err: "registry is down"}
	again.settle().expect(`w Pending | * message ~ registry is down`)
	again.answers[w.requests[0].Need] = engine.Answer{Image: config.Image{Entrypoint: []string{"c"}}}
	again.settle().expect(`* Succeeded`)
}

func TestContainerSet(t *testing.T) {
	const set = `templates: [{name: t, containerSet: {containers: [{name: x, image: i, command: [c]},
	  {name: main, image: i, command: [c], dependencies: [x], env: [{name: DO, value: sleep 9}]}]}}]`
	inBoth(t, set, []string{`a, template: t`, `b, template: ok`}, func(w *world) {
		w.settle().expect(`* Succeeded | a children = x | x children = main | main type = Container | main Succeeded | * progress = 4/4`)
	})
	w := start(t, "entrypoint: t\n"+set).reach("w", api.Running)
	w.pod("w").lose(engine.PodFact{Gone: true})
	w.settle().expect(`* message = pod deleted | main Error | main message = container deleted`)
}

func TestDaemons(t *testing.T) {
	runChains(t, map[string]chain{
		"its address reaches later steps": {
			[]string{`db, template: server`, `a, template: ok`, `b, say({{S.db.ip}})!`}, ``, `* Succeeded | db Succeeded | b say = 10.0.0.0`,
		},
	})
	inBoth(t, `templates: [{name: t, steps: [[{name: db, template: server}]]}]`, []string{`a, template: t`, `b, template: slow`}, func(w *world) {
		w.reach("b", api.Pending).expect(`db Succeeded`)
	})
	calls := []string{`db, template: server`, `a, template: ok`, `b, do(sleep 5)!`, `c, say({{S.db.ip}})!`}
	inBoth(t, `templateDefaults: {retryStrategy: {limit: 1, retryPolicy: Always, backoff: {duration: 30s}}}`, calls, func(w *world) {
		w.reach("b(0)", api.Running).pod("db(0)").lose(engine.PodFact{Gone: true})
		w.settle().expect(`* Succeeded | db Succeeded | db(0) Error | db(1) Succeeded | c say = 10.0.0.3`)
	})
	w := start(t, `steps: [[{name: db, template: server}], [{name: a, template: slow}]]`).reach("a", api.Running)
	w.pod("db").lose(engine.PodFact{Gone: true})
	w.settle().expect(`* Failed | * message ~ child 'w- | a Failed`)
}

func TestPVCsAndPDB(t *testing.T) {
	const resources = `volumeClaimTemplates: [{metadata: {name: v}, spec: {}}], podDisruptionBudget: {minAvailable: 1}`
	for spec, want := range map[string]string{
		`entrypoint: ok`:   "[create claim w-v create disruption budget w delete claim w-v delete disruption budget w] 0",
		`entrypoint: fail`: "[create claim w-v create disruption budget w delete disruption budget w] 1",
		`entrypoint: fail, volumeClaimGC: {strategy: OnWorkflowCompletion}`: "[create claim w-v create disruption budget w delete claim w-v delete disruption budget w] 0",
	} {
		w := start(t, "{"+resources+", "+spec+"}").settle()
		if got := fmt.Sprint(w.requests, len(w.wf().Status.PersistentVolumeClaims)); got != want {
			t.Errorf("%s: got %s", spec, got)
		}
	}
	need := engine.Need{Kind: engine.EnsurePVC, Name: "w-v"}
	w := start(t, "{"+resources+", entrypoint: ok}")
	w.answers[need] = engine.Answer{Err: "exceeded quota"}
	w.settle().expect(`* Pending | * message ~ exceeded quota`).shutDown(stop).settle().expect(`* Failed | * pods =`)

	w = start(t, "{"+resources+", entrypoint: ok}")
	w.answers[need] = engine.Answer{Err: "owned by another", Permanent: true}
	w.settle().expect(`* Error | * message = pvc create error: owned by another`)
	if len(w.events) != 2 || w.events[0].Reason != "WorkflowRunning" || w.events[1].Reason != "WorkflowFailed" {
		t.Errorf("the events are %v", w.events)
	}
}

func TestAPodThatCannotBeBuiltIsNamedInTheResult(t *testing.T) {
	const unbuildable = `templates: [{name: t, container: {image: i, command: [c], volumeMounts: [{name: none, mountPath: /m}]}}]`
	runScenarios(t, map[string]scenario{
		"entrypoint":   {`{entrypoint: t, ` + unbuildable + `}`, `* Error | * message ~ error in entry template execution: volume 'none'`},
		"exit handler": {`{entrypoint: ok, onExit: t, ` + unbuildable + `}`, `* Error | * message ~ error in exit template execution : volume 'none'`},
	})
}

func TestLargeOutputsAreCleanedUp(t *testing.T) {
	w := start(t, `steps: [[{name: a, say({{=sprig.repeat(5000, 'x')}})!}]]`).settle().expect(`* Succeeded`)
	if got := fmt.Sprint(w.requests); got != "[delete task results w]" {
		t.Errorf("got %s", got)
	}
}

func TestInitialDelay(t *testing.T) {
	w := start(t, `entrypoint: ok`)
	w.cfg.InitialDelay = time.Minute
	if waited := w.settle().started[0].created.Sub(epoch); waited < time.Minute || w.commits != 2 {
		t.Errorf("it waited %v, and made %d commits", waited, w.commits)
	}
}

func TestBadSpecs(t *testing.T) {
	runScenarios(t, map[string]scenario{
		"no such entrypoint": {`entrypoint: nothing`, `* Failed | * message ~ invalid spec`},
		"a bad label":        {`{entrypoint: ok, workflowMetadata: {labels: {k: "{{workflow.creationTimestamp}}"}}}`, `* Error | * message ~ invalid label value`},
	})
}

func TestAbortNeedsNoSpec(t *testing.T) {
	w := start(t, `steps: [[{name: a, template: slow}]]`).reach("a", api.Running)
	w.edit(func(wf *api.Workflow) {
		wf.Spec = []byte(`"broken"`)
		wf.Status.Nodes["null"], wf.Status.Nodes["w"].BoundaryID = nil, "w"
	})
	w.wf()
	w.run.Abort(w.now, api.Error, "it panicked")
	w.expect(`* Error | * message = it panicked | w Error`).checkEnd()
}
