package reconciler

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/migrate/handback"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
)

func TestASecondHandBackDoesNotTakeArgosWritesForAReplacement(t *testing.T) {
	w := submitSpec(t, with(collected, pausing))
	o := w.claim()
	o.work()
	o.complete("a")
	// Three writes are enough for a step to have run and for podGC to have taken its pod.
	for i := range 3 {
		w.patch(fmt.Sprintf(`{"status":{"message":"write %d"}}`, i))
	}
	installation := handback.Installation{API: kube, Scope: install.Scope{Namespace: w.key.Namespace}}
	installation.ArgoMayHaveRun = func(string) bool { return true }
	must(installation.HandBack(w.Context(), func(*corev1.Pod) bool { return false }, w.Now()))
	if wf := w.workflow(); wf.Status.Phase != api.Running || wf.Labels[api.LabelShard] != "" {
		t.Errorf("it is %s (%s), with the labels %v", wf.Status.Phase, wf.Status.Message, wf.Labels)
	}
}

func TestAWorkflowWithNoRoomForAStampIsHandedBack(t *testing.T) {
	w := submit(t)
	w.patch(fmt.Sprintf(`{"metadata":{"labels":{%q:"0"},"annotations":{"a":%q}}}`, api.LabelShard, strings.Repeat("x", pod.AnnotationRoom(nil)-1)))
	if w.handBack(); w.workflow().Labels[api.LabelShard] != "" {
		t.Error("it still has its shard label")
	}
}

func TestLocksAreHandedBackAsAnOlderArgoReadsThem(t *testing.T) {
	w := submit(t)
	w.patch(fmt.Sprintf(`{"spec":{"synchronization":{"mutexes":[{"name":"m"}]}},"metadata":{"labels":{%q:"0"}},
		"status":{"phase":"Running","synchronization":{"mutex":{"holding":[{"mutex":"%s/Mutex/m","holder":"%[2]s/%s"}]}}}}`, api.LabelShard, w.key.Namespace, w.key.Name))
	installation := handback.Installation{API: kube, Scope: install.Scope{Namespace: w.key.Namespace, BareLockHolders: true}}
	must(installation.HandBack(w.Context(), func(*corev1.Pod) bool { return false }, w.Now()))
	if status := w.workflow().Status; status.Phase != api.Running || status.Synchronization.Mutex.Holding[0].Holder != w.key.Name {
		t.Errorf("the status is %s", must(json.Marshal(status)))
	}
}

// handBack hands back all workflows of the test's cluster, and so deposes their owners.
func (w *world) handBack() {
	w.Helper()
	w.epoch++
	installation := handback.Installation{API: kube, Scope: install.Scope{Namespace: w.key.Namespace}}
	for range 5 {
		if must(installation.HandBack(w.Context(), func(*corev1.Pod) bool { return false }, w.Now())).Done {
			return
		}
	}
	w.Fatal("the hand-back does not end")
}

func TestAnOwnerThatWakesAfterAHandBackStartsNothing(t *testing.T) {
	w := submit(t)
	o := w.claim()
	var commit func() error
	o.faults["commit"] = func(send func() error) error { commit = send; return errors.New("no reply") }
	if err := o.reconcile(); err != nil || w.pod("a") == nil {
		t.Fatalf("the owner made no pod: %v", err)
	}
	w.handBack()
	if err := commit(); err == nil || w.pod("a") != nil {
		t.Errorf("the late commit gave %v, and the pod is %v", err, w.pod("a"))
	}
	if err := o.seeWorkflow().seePods().reconcile(); !errors.Is(err, ErrFenced) || len(w.admitted) > 0 {
		t.Errorf("the owner's next reconcile gave %v, and %v were let run", err, w.admitted)
	}
}

func TestOutputsThatNoReplicaRecordedAreLeftWhereArgoReadsThem(t *testing.T) {
	w := submit(t)
	w.request(http.MethodPatch, string(types.JSONPatchType),
		`[{"op":"add","path":"/spec/templates/1/outputs","value":{"parameters":[{"name":"out","valueFrom":{"path":"/out"}}]}}]`)
	w.cfg.HelperImage = "helper"
	w.claim().work()
	w.bind("a")
	w.patchPod("a", `{"status":{"phase":"Succeeded","containerStatuses":[
		{"name":"main","state":{"terminated":{"exitCode":0,"message":"oarlock-report/1 {\"parameters\":{\"out\":\"42\"}}\n"}}}]}}`, "status")
	w.handBack()

	var result struct{ Outputs api.Outputs }
	if err := json.Unmarshal(must(kube.Get(t.Context(), store.TaskResults, w.key.Namespace, w.nodeID("a"))).JSON, &result); err != nil {
		t.Fatal(err)
	}
	if p := w.pod("a"); *result.Outputs.Parameters[0].Value != "42" || len(p.Finalizers) > 0 || p.Labels[api.LabelCompleted] != "false" {
		t.Errorf("the outputs are %+v, and the pod is %+v", result.Outputs, p.ObjectMeta)
	}
}

func TestDuringAHandBackOnlyAResourceStepsWorkflowStartsPods(t *testing.T) {
	for creator, want := range map[string]int{"": 0, "the-steps-pod": 1} {
		w := submit(t)
		w.cfg.Finishing = true
		if creator != "" {
			w.patch(fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, api.AnnotationCreator, creator))
		}
		w.claim().work()
		if pods, phase := len(w.pods()), w.workflow().Status.Phase; pods != want || phase != api.Running {
			t.Errorf("made by %q, it is %s with %d pods, want Running with %d", creator, phase, pods, want)
		}
	}
}
