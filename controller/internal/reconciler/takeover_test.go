package reconciler

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

// argoBegins writes the status that Argo's controller has while step a is in a phase.
func (w *world) argoBegins(phase api.Phase) {
	name, group := w.key.Name, api.NodeID(w.key.Name, w.key.Name+"[0]")
	now := metav1.Now()
	status := api.Status{Phase: api.Running, StartedAt: now, Nodes: map[string]*api.Node{
		name:  {ID: name, Name: name, Type: api.TypeSteps, TemplateName: "main", Phase: api.Running, StartedAt: now, Children: []string{group}},
		group: {ID: group, Name: name + "[0]", Type: api.TypeStepGroup, BoundaryID: name, Phase: api.Running, StartedAt: now, Children: []string{w.nodeID("a")}},
		w.nodeID("a"): {
			ID: w.nodeID("a"), Name: name + "[0].a", Type: api.TypePod, TemplateName: "say", BoundaryID: name,
			Phase: phase, StartedAt: now, TaskResultSynced: new(false),
		},
	}}
	w.patch(fmt.Sprintf(`{"status":%s}`, must(json.Marshal(status))))
}

// argoCreatesPod makes the pod of step a, in Argo's shape.
func (w *world) argoCreatesPod() types.UID {
	wf := &api.Workflow{ObjectMeta: metav1.ObjectMeta{Name: w.key.Name}}
	return must(kube.CreatePod(w.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: wf.PodName(&api.Node{ID: w.nodeID("a"), TemplateName: "say"}), Namespace: w.key.Namespace, Finalizers: []string{api.ArgoFinalizer},
			Labels:          map[string]string{api.LabelWorkflow: w.key.Name, api.LabelCompleted: "false"},
			Annotations:     map[string]string{api.AnnotationNodeID: w.nodeID("a")},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: api.APIVersion, Kind: "Workflow", Name: w.key.Name, UID: w.key.UID}},
		},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{
			{Name: "wait", Image: "argoexec", Command: []string{"argoexec", "wait"}, Env: []corev1.EnvVar{{Name: "ARGO_INCLUDE_SCRIPT_OUTPUT", Value: "true"}}},
			{Name: "main", Image: "busybox", Command: []string{"/var/run/argo/argoexec", "emissary", "--", "true"}},
		}},
	})).UID
}

func (w *world) argoReports(result string) {
	if err := kube.PutTaskResult(w.Context(), w.key, w.nodeID("a"), "", &api.Outputs{Result: &result}); err != nil {
		w.Fatal(err)
	}
}

func (w *world) argoPodEnds() {
	w.bind("a")
	w.patchPod("a", `{"status":{"phase":"Succeeded","containerStatuses":[
		{"name":"main","state":{"terminated":{"exitCode":0}}},{"name":"wait","state":{"terminated":{"exitCode":0}}}]}}`, "status")
}

func (w *world) expectResult(phase api.Phase, result string) {
	w.Helper()
	if n := w.firstNode(); n.Phase != phase || n.TaskResultSynced != nil || n.Outputs == nil || n.Outputs.Result == nil || *n.Outputs.Result != result {
		w.Errorf("the node is %s", must(json.Marshal(n)))
	}
}

func TestArgosPodIsTakenOverWithItsOutputs(t *testing.T) {
	for name, written := range map[string]bool{"its node was written": true, "Argo died before the write": false} {
		for _, ended := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", ended ", ended), func(t *testing.T) {
				w := submit(t)
				theirs := w.argoCreatesPod()
				if written {
					w.argoBegins(api.Running)
				}
				if w.argoReports("42"); ended {
					w.argoPodEnds()
				}
				o := w.claim()
				if o.work(); !ended {
					if p := w.pod("a"); !slices.Contains(p.Finalizers, api.Finalizer) || p.Labels[api.LabelShard] != "0" {
						t.Fatalf("the pod could vanish unseen: %+v", p.ObjectMeta)
					}
					w.argoPodEnds()
					o.work()
				}
				w.skew += time.Second
				o.work()
				w.expectResult(api.Succeeded, "42")
				if p := w.pod("a"); p.UID != theirs || len(p.Finalizers) > 0 || len(w.admitted) != 1 || w.admitted[0] != w.pod("b").UID {
					t.Errorf("step a has the pod %+v, and %v were let run", p.ObjectMeta, w.admitted)
				}
			})
		}
	}
}

func TestArgosExecutorIsWaitedForHoweverLongItTakes(t *testing.T) {
	w := submit(t)
	w.argoCreatesPod()
	w.argoBegins(api.Running)
	w.bind("a")
	w.patchPod("a", `{"status":{"phase":"Running","containerStatuses":[
		{"name":"main","state":{"terminated":{"exitCode":0,"finishedAt":"2020-01-01T00:00:00Z"}}},{"name":"wait","state":{"running":{}}}]}}`, "status")
	if w.claim().work(); w.firstNode().Phase != api.Running {
		t.Errorf("the node is %+v", w.firstNode())
	}
}

func TestANodeOfArgosWithNoPodGetsOneOnlyIfItIsPending(t *testing.T) {
	for phase, want := range map[api.Phase]api.Phase{api.Pending: api.Pending, api.Running: api.Error} {
		w := submit(t)
		w.argoBegins(phase)
		if w.claim().work(); w.firstNode().Phase != want || (len(w.admitted) == 1) != (phase == api.Pending) {
			t.Errorf("from %s: the node is %+v, and %v were let run", phase, w.firstNode(), w.admitted)
		}
	}
}

func TestAnUncommittedPodOfAnEarlierTakeOverEndsNoNode(t *testing.T) {
	w := submit(t)
	w.argoBegins(api.Pending)
	first := w.claim()
	first.faults["commit"] = lose
	_ = first.reconcile()
	first.wrote("create commit")
	w.claim().work()
	w.skew += time.Second
	if w.claim().work(); w.firstNode().Phase != api.Pending || len(w.admitted) != 1 {
		t.Errorf("the node is %+v, and %v were let run", w.firstNode(), w.admitted)
	}
}

func TestANodeThatArgoEndedGetsItsLateOutputs(t *testing.T) {
	w := submit(t)
	w.argoBegins(api.Failed)
	w.argoReports("so far")
	w.claim().work()
	w.expectResult(api.Failed, "so far")
}

// olderArgoBegins is argoBegins for a version before 3.7.1. completion is its status.taskResultsCompletionStatus for step a.
func (w *world) olderArgoBegins(phase api.Phase, completion string) {
	w.argoBegins(phase)
	w.patch(fmt.Sprintf(`{"status":{"nodes":{%q:{"taskResultSynced":null}},"taskResultsCompletionStatus":{%[1]q:%s}}}`, w.nodeID("a"), completion))
}

func TestOutputsOfOlderArgosAreTakenOver(t *testing.T) {
	reports := map[string]func(*world){
		"an unlabelled task result": func(w *world) {
			w.argoReports("42")
			result := must(kube.Get(w.Context(), store.TaskResults, w.key.Namespace, w.nodeID("a")))
			must(kube.Patch(w.Context(), store.TaskResults, result.Key(), store.Change{Labels: map[string]*string{"workflows.argoproj.io/report-outputs-completed": nil}}))
		},
		"an annotation": func(w *world) {
			w.patchPod("a", `{"metadata":{"annotations":{"workflows.argoproj.io/outputs":"{\"result\":\"42\"}"}}}`)
		},
	}
	for name, report := range reports {
		for _, completion := range []string{"null", "false"} {
			// Argo may have ended the node before it had read the outputs.
			for _, phase := range []api.Phase{api.Running, api.Succeeded} {
				t.Run(fmt.Sprint(name, ", ", completion, ", ", phase), func(t *testing.T) {
					w := submit(t)
					w.argoCreatesPod()
					w.olderArgoBegins(phase, completion)
					report(w)
					w.argoPodEnds()
					w.claim().work()
					w.expectResult(api.Succeeded, "42")
				})
			}
		}
	}
}

func TestASubmittedNodeGetsNoOtherWorkflowsOutputs(t *testing.T) {
	w := submit(t)
	w.argoBegins(api.Failed)
	w.check(kube.PutTaskResult(w.Context(), submit(t).key, w.nodeID("a"), "", &api.Outputs{Result: new("theirs")}))
	if w.claim().work(); w.firstNode().Outputs != nil {
		t.Errorf("the node is %s", must(json.Marshal(w.firstNode())))
	}
}

func TestAPodOfArgosIsWatchedBeforeItsResultIsCommitted(t *testing.T) {
	w := submit(t)
	w.argoCreatesPod()
	w.argoReports("42")
	w.argoPodEnds()
	o := w.claim()
	o.faults["commit"] = loseReply
	_ = o.reconcile()
	next := w.claim()
	next.work()
	w.skew += time.Second
	if next.work(); fence.HasResultFinalizer(w.pod("a")) {
		t.Errorf("the pod is still held after %v", next.writes)
	}
}

func TestAPodOfArgosThatWasEvictedBeforeItStartedIsReplaced(t *testing.T) {
	w := submit(t)
	w.cfg.FailedPodRestart = config.FailedPodRestart{Enabled: true, MaxRestarts: 2}
	w.argoCreatesPod()
	w.bind("a")
	w.patchPod("a", `{"status":{"phase":"Failed","reason":"Evicted","message":"low on memory"}}`, "status")
	o := w.claim()
	o.work()
	w.skew += maxNameWait
	o.finish("a", "b")
}

func TestAPodThatArgoNeverWroteDownIsStoppedByATerminate(t *testing.T) {
	w := submit(t)
	w.argoCreatesPod()
	w.bind("a")
	w.patch(`{"spec":{"shutdown":"Terminate"}}`)
	w.claim().work()
	if p := w.pod("a"); p != nil && p.Spec.ActiveDeadlineSeconds == nil && p.DeletionTimestamp == nil {
		t.Errorf("the workflow is %s, and its pod runs on", w.workflow().Status.Phase)
	}
}

func TestALateAdoptionDoesNotHoldAPodForGood(t *testing.T) {
	w := submit(t)
	w.argoCreatesPod()
	w.patchPod("a", `{"metadata":{"labels":{"oarlock.dev/shard":"0"}}}`)
	o := w.claim()
	var adopt func() error
	o.faults["label"] = func(send func() error) error { adopt = send; return io.ErrUnexpectedEOF }
	if _ = o.reconcile(); adopt == nil {
		t.Fatalf("the pod was not adopted: %v", o.writes)
	}
	w.argoReports("42")
	w.argoPodEnds()
	for range 2 {
		w.skew += time.Second
		o.work()
	}
	if err := adopt(); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		w.skew += time.Second
		o.work()
	}
	if p := w.pod("a"); fence.HasResultFinalizer(p) {
		t.Errorf("the pod is left with %v", p.Finalizers)
	}
}
