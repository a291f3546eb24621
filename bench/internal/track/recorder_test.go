package track

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
)

var name = types.NamespacedName{Namespace: "ns", Name: "wf"}

func at(second int) time.Time { return time.Unix(int64(1000+second), 0) }

func podOf(uid types.UID, node string, changes ...func(*corev1.Pod)) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: name.Namespace, UID: uid,
		Labels: map[string]string{api.LabelWorkflow: name.Name}, Annotations: map[string]string{api.AnnotationNodeName: node},
	}}
	for _, change := range changes {
		change(p)
	}
	return p
}

func gated(p *corev1.Pod)     { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "any"}} }
func ended(p *corev1.Pod)     { p.Status.Phase = corev1.PodSucceeded }
func completed(p *corev1.Pod) { p.Labels[api.LabelCompleted] = "true" }
func held(p *corev1.Pod)      { p.Finalizers = []string{"any"} }

func TestAWaitRunsFromAPodsEndUntilTheNextIsUngated(t *testing.T) {
	rec := NewRecorder()
	rec.Expect(name, Main, at(0))
	starts := []bool{rec.SeePod(podOf("a", "s0", gated), false, at(1)), rec.SeePod(podOf("a", "s0"), false, at(2))}
	// A pod that is made ahead has not started.
	starts = append(starts, rec.SeePod(podOf("b", "s1", gated), false, at(3)))
	rec.Ending("a", at(4))
	starts = append(starts, rec.SeePod(podOf("a", "s0", ended), false, at(5)), rec.SeePod(podOf("b", "s1"), false, at(7)))
	if diff := cmp.Diff([]bool{false, true, false, false, true}, starts); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]Wait{{First: true, From: at(0), To: at(2)}, {From: at(4), To: at(7)}}, rec.Waits()); diff != "" {
		t.Error(diff)
	}
	if got := rec.Counts(Main); got.Steps != 1 || got.Repeats != 0 {
		t.Errorf("%+v", got)
	}
}

func TestOnlyASecondPodThatRunsIsARepeat(t *testing.T) {
	rec := NewRecorder()
	rec.PodsAreDeleted = true
	rec.Expect(name, Beside, at(0))
	rec.SeePod(podOf("a", "s0", ended), false, at(1))
	rec.SeePod(podOf("b", "s0", gated), false, at(2))
	rec.SeePod(podOf("b", "s0", gated, ended), true, at(3))
	if got := rec.Counts(Beside); got.Steps != 1 || got.Repeats != 0 {
		t.Errorf("after a pod that never ran: %+v", got)
	}
	rec.SeePod(podOf("c", "s0"), false, at(4))
	if got := rec.Counts(Beside); got.Repeats != 1 || rec.Counts(Main) != (Counts{}) {
		t.Errorf("after one that did: %+v", got)
	}
}

func TestCleanUpIsOwedUntilThePodShowsIt(t *testing.T) {
	for collected, want := range map[bool][]int{false: {1, 1, 0, 0}, true: {1, 1, 1, 0}} {
		rec := NewRecorder()
		rec.PodsAreDeleted = collected
		rec.Expect(name, Main, at(0))
		var got []int
		for i, p := range []*corev1.Pod{podOf("a", "s", ended), podOf("a", "s", completed, held), podOf("a", "s", completed), podOf("a", "s", completed)} {
			rec.SeePod(p, i == 3, at(i))
			got = append(got, rec.Untidy())
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("collected %t: %s", collected, diff)
		}
	}
}

func TestAWorkflowIsCountedOnceAndAStrangerNotAtAll(t *testing.T) {
	rec := NewRecorder()
	rec.SeeWorkflow(name, "u", api.Succeeded, at(0))
	if rec.SeePod(podOf("a", "s"), false, at(0)) {
		t.Error("a stranger's pod started")
	}
	rec.Expect(name, Main, at(0))
	for i, phase := range []api.Phase{"", api.Pending, api.Running, api.Running, api.Error, api.Error} {
		rec.SeeWorkflow(name, "u", phase, at(i))
	}
	if diff := cmp.Diff(Counts{Expected: 1, Begun: 1, Finished: 1, Failed: 1, LastBegun: at(2), LastFinished: at(4)}, rec.Counts(Main)); diff != "" {
		t.Error(diff)
	}
	if failed, _ := rec.FirstFailed(); failed != name {
		t.Errorf("the first to fail was %v", failed)
	}
}

func TestOnlyOneWorkflowOfAScheduledTimeMayRun(t *testing.T) {
	held := map[string]string{api.LabelCronWorkflow: "cron", api.LabelHeld: "c"}
	free := map[string]string{api.LabelCronWorkflow: "cron"}
	rec := NewRecorder()
	rec.Expect(name, Main, time.Time{})
	rec.SeeObject(name, "late", held, false, at(1))
	rec.SeeObject(name, "late", held, true, at(2))
	rec.SeeObject(name, "a", free, false, at(3))
	rec.SeeObject(name, "a", free, true, at(4))
	want := Counts{Expected: 1, Created: 1, Released: 1, Deleted: 1, LastCreated: at(1), LastReleased: at(3), LastDeleted: at(4)}
	if got := rec.Counts(Main); got != want || rec.Surplus() != 0 {
		t.Errorf("got %+v, and %d more", got, rec.Surplus())
	}
	rec.SeeObject(name, "b", free, false, at(5))
	rec.SeeObject(types.NamespacedName{Name: "another-time"}, "c", free, false, at(6))
	if rec.Surplus() != 2 {
		t.Errorf("%d runs count as repeated", rec.Surplus())
	}
}
