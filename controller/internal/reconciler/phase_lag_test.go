package reconciler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
)

// exitWhilePending plays a kubelet that reports a step's exit, at the given time, ahead of its pod's phase.
func (w *world) exitWhilePending(step string, at time.Time) {
	w.Helper()
	w.bind(step)
	const status = `{"status":{"phase":"Pending","containerStatuses":[{"name":"main","state":{"terminated":{"exitCode":0,"finishedAt":%q}}}]}}`
	w.patchPod(step, fmt.Sprintf(status, at.Format(time.RFC3339)), "status")
}

func TestAWorkflowsEndWaitsForPodsThatAreStillPending(t *testing.T) {
	reportPhase := func(w *world, step string) { w.patchPod(step, `{"status":{"phase":"Succeeded"}}`, "status") }
	for name, then := range map[string]func(*world){
		"the phase is reported": func(w *world) { reportPhase(w, "a") },
		"it never is":           func(w *world) { w.skew += 2 * fence.MaxPhaseLag },
		"the pod is deleted":    func(w *world) { w.deletePod("a") },
		"a user terminates":     func(w *world) { w.patch(`{"spec":{"shutdown":"Terminate"}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			w := submit(t)
			first := w.claim()
			first.work()
			w.exitWhilePending("a", w.Now().Add(fence.MaxPhaseLag))
			first.work()
			if w.pod("b") == nil {
				t.Fatal("the next step waits for the pod's phase")
			}
			w.exit("b", 0)
			first.work()
			next := w.claim()
			next.work()
			if status := w.workflow().Status; status.Phase != api.Running || status.Nodes[w.key.Name].Phase != api.Succeeded {
				t.Fatalf("the workflow is %s and its steps %s, while a pod is Pending", status.Phase, status.Nodes[w.key.Name].Phase)
			}

			then(w)
			next.work()
			if phase := w.workflow().Status.Phase; phase != api.Succeeded {
				t.Errorf("the workflow is %s", phase)
			}
			w.skew += time.Second
			next.work()
			if slices.ContainsFunc(w.pods(), fence.HasResultFinalizer) {
				t.Error("a pod keeps its finalizer")
			}
		})
	}
}

func TestANodesClockCannotProlongTheWaitForAPhase(t *testing.T) {
	w := submit(t)
	o := w.claim()
	o.work()
	w.exit("a", 0)
	o.work()
	w.exitWhilePending("b", w.Now().Add(time.Hour))
	o.work()
	if phase := w.workflow().Status.Phase; phase != api.Succeeded {
		t.Errorf("the workflow is %s", phase)
	}
}
