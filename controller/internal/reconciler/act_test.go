package reconciler

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestAStoppedPodsTimeoutRunsFromItsStop(t *testing.T) {
	w := submit(t)
	o := w.claim()
	o.work()
	w.bind("a")
	w.patchPod("a", `{"status":{"phase":"Running"}}`, "status")
	nodeEnd, now := time.Now().Add(-time.Hour), time.Now()
	p := must(store.ApplyAction(t.Context(), kube, w.pod("a"), fence.Stop(w.pod("a"), nodeEnd, now), nil))
	for after, want := range map[time.Duration]fence.Deletion{time.Second: fence.Keep, 38 * time.Second: fence.Keep, 40 * time.Second: fence.DeleteNow} {
		if got := fence.Stop(p, nodeEnd, now.Add(after)); got.Delete != want || got.Change.Stop {
			t.Errorf("%s after the stop: %+v", after, got)
		}
	}
}

func TestAnInjectedSidecarIsAwaitedWithoutItsPermits(t *testing.T) {
	w := submit(t)
	o := w.claim()
	o.work()
	now, p := time.Now(), w.pod("a")
	w.exit("a", 0)
	o.work()
	p.Annotations[api.AnnotationPermits], p.Spec.NodeName = "m", "host"
	p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "mesh"})
	p.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "main", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(now)}}},
		{Name: "mesh", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}
	s := fence.NewPodIndex(w.workflow(), fence.Stamp{}).Action(p, "0", now)
	if s.Writes() || s.Done || fence.UsesPermits(p, now) {
		t.Errorf("the action is %+v, and its holding permits is %t", s, fence.UsesPermits(p, now))
	}
	shutDown := func(h engine.StoredShutdown) fence.Action {
		return s.UnlessShutDown(func() engine.StoredShutdown { return h }, p, now)
	}
	if deadline := now.Add(time.Second); !shutDown(engine.StoredShutdown{Steps: true}).Change.Stop || !shutDown(engine.StoredShutdown{Deadline: deadline}).RecheckAt.Equal(deadline) {
		t.Error("a shutdown waits for the sidecar")
	}
}

func TestPodsAreCompletedLaterWhileOtherWorkflowsAreBusy(t *testing.T) {
	for name, after := range map[string]func(w *world, busy *bool){
		"once they are not": func(_ *world, busy *bool) { *busy = false },
		"not for ever":      func(w *world, _ *bool) { w.skew += busyCompletionDelay },
		"not once they are deleted": func(w *world, _ *bool) {
			w.deletePod("a")
			w.deletePod("b")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, busy := submit(t), true
			o := w.claim()
			o.reconciler.Yield = func(store.Key) bool { return busy }
			for _, step := range []string{"a", "b"} {
				o.work()
				w.exit(step, 0)
			}
			o.work()
			w.skew += time.Second
			if o.work(); w.workflow().Status.Phase != api.Succeeded || slices.Contains(o.writes, "complete") {
				t.Fatalf("the workflow is %s, after %v", w.workflow().Status.Phase, o.writes)
			}
			after(w, &busy)
			if o.work(); slices.ContainsFunc(w.pods(), fence.HasResultFinalizer) {
				t.Errorf("a pod still has its finalizer, after %v", o.writes)
			}
		})
	}
}
