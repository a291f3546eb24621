package reconciler

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

func lose(func() error) error { return io.ErrUnexpectedEOF }

func loseReply(send func() error) error {
	_ = send()
	return io.ErrUnexpectedEOF
}

func (o *owner) wrote(want string) {
	o.Helper()
	if got := strings.Join(o.writes, " "); got != want {
		o.Errorf("writes: %q, want %q", got, want)
	}
	o.writes = nil
}

// finish runs the given steps well, and checks that the workflow ends clean with each step run once.
func (o *owner) finish(steps ...string) {
	o.Helper()
	for _, step := range steps {
		o.work()
		o.exit(step, 0)
	}
	o.work()
	if status := o.workflow().Status; status.Phase != api.Succeeded || len(o.admitted) != 2 {
		o.Errorf("%s (%s) after %d runs, want Succeeded after 2", status.Phase, status.Message, len(o.admitted))
	}
	o.nothingHeld()
}

func (w *world) nothingHeld() {
	w.Helper()
	for _, p := range w.pods() {
		if api.Gated(p) || !fence.Completed(p) || p.Labels[api.LabelShard] != "" {
			w.Errorf("pod %s is still held: %v %v", p.Name, p.Finalizers, p.Labels)
		}
	}
}

func TestAStepCostsFourWritesHoweverStaleTheWorkflowWatch(t *testing.T) {
	o := submit(t).claim()
	reconcile := func(want string) {
		t.Helper()
		if err := o.seePods().reconcile(); err != nil {
			t.Fatal(err)
		}
		o.wrote(want)
	}
	reconcile("create commit ungate")
	if p := o.pod("a"); len(p.ManagedFields) > 0 || !fence.HasResultFinalizer(p) {
		t.Errorf("managed fields %v, finalizers %v", p.ManagedFields, p.Finalizers)
	}
	reconcile("")
	o.exit("a", 0)
	reconcile("create commit ungate")
	o.skew += completionDelay
	reconcile("complete")
	o.exit("b", 0)
	reconcile("commit complete")
	o.finish()
}

func TestAPodThatChangedBehindItsGateIsStillUngated(t *testing.T) {
	o := submit(t).claim()
	o.faults["ungate"] = func(send func() error) error {
		o.patchPod("a", `{"metadata":{"labels":{"theirs":"kept"}}}`)
		return send()
	}
	_ = o.reconcile()
	o.wrote("create commit ungate")
	if p := o.pod("a"); api.Gated(p) || p.Labels["theirs"] != "kept" || p.Annotations[api.AnnotationAdmitted] == "" {
		t.Errorf("gates %v, labels %v, annotations %v", p.Spec.SchedulingGates, p.Labels, p.Annotations)
	}
}

func TestAClientsWriteIsReadWhenOnlyItsMetadataIsSeen(t *testing.T) {
	o := submit(t).claim()
	o.work()
	o.patch(`{"spec":{"shutdown":"Terminate"}}`)
	o.reconciler.WorkflowSeen(&store.Object{ObjectMeta: o.workflow().ObjectMeta})
	if err := o.reconcile(); err != nil || o.workflow().Status.Phase != api.Failed {
		t.Errorf("error %v, phase %s", err, o.workflow().Status.Phase)
	}
}

func TestEveryWriteMayBeLostBeforeOrAfterItLands(t *testing.T) {
	for _, kind := range []string{"create", "commit", "ungate", "complete"} {
		for name, fault := range map[string]func(func() error) error{"request": lose, "reply": loseReply} {
			for _, crash := range []bool{false, true} {
				t.Run(kind+" "+name+map[bool]string{true: " then a crash"}[crash], func(t *testing.T) {
					o := submit(t).claim()
					o.work()
					o.exit("a", 0)
					if kind == "complete" {
						_ = o.seePods().reconcile()
						o.skew += completionDelay
					}
					o.faults[kind] = fault
					if err := o.seePods().reconcile(); err != nil || len(o.faults) > 0 {
						t.Fatalf("the fault was not met: %v", err)
					}
					if crash {
						o = o.claim()
					}
					o.finish("b")
				})
			}
		}
	}
}

func TestADeposedOwnerStartsNothing(t *testing.T) {
	old := submit(t).claim()
	old.work()
	old.exit("a", 0)
	old.seePods()
	old.claim().finish("b")
	old.deletePod("b")

	old.writes = nil
	if err := old.reconcile(); err != nil {
		t.Fatal(err)
	}
	old.wrote("create commit")
	if p := old.pod("b"); !api.Gated(p) {
		t.Error("its pod is not gated")
	}
	if err := old.reconcile(); !errors.Is(err, ErrFenced) {
		t.Errorf("its next reconcile: %v", err)
	}
	old.claim().finish()
	if old.pod("b") != nil {
		t.Error("its pod was left")
	}
}

func TestASuccessorStampsBeforeItDeletesAnUncommittedPod(t *testing.T) {
	old := submit(t).claim()
	var lateCommit func() error
	old.faults["commit"] = func(send func() error) error { lateCommit = send; return io.EOF }
	_ = old.reconcile()
	uncommitted := old.pod("a").UID

	next := old.claim()
	_ = next.reconcile()
	next.wrote("commit delete complete")
	if lateCommit() == nil {
		t.Error("the old owner's commit landed")
	}
	next.finish("a", "b")
	if slices.Contains(next.admitted, uncommitted) {
		t.Error("the uncommitted pod ran")
	}
}

func TestASuccessorStampsBeforeItUngatesAListedPod(t *testing.T) {
	old := submit(t).claim()
	old.faults["ungate"] = lose
	_ = old.reconcile()
	next := old.claim()
	_ = next.reconcile()
	next.wrote("commit ungate")
	next.finish("a", "b")
}

func TestAConflictOnALabelKeepsThePodAndTheLabel(t *testing.T) {
	o := submit(t).claim()
	o.patch(`{"metadata":{"labels":{"theirs":"kept"}}}`)
	_ = o.reconcile()
	_ = o.reconcile()
	o.wrote("create commit commit ungate")
	o.finish("a", "b")
	if labels := o.workflow().Labels; labels["theirs"] != "kept" {
		t.Errorf("labels: %v", labels)
	}
}

func TestATerminateThatBeatsTheCommitStartsNothing(t *testing.T) {
	o := submit(t).claim()
	o.patch(`{"spec":{"shutdown":"Terminate"}}`)
	_ = o.reconcile()
	o.work()
	if phase := o.workflow().Status.Phase; phase != api.Failed || len(o.admitted) > 0 || len(o.pods()) > 0 {
		t.Errorf("%s, with %d pods run and %d left", phase, len(o.admitted), len(o.pods()))
	}
}

func TestAnOwnerThatMissedAReshardRelabelsAWorkflowOnlyOnce(t *testing.T) {
	w := submit(t)
	o := w.claim()
	// The rig's owners have shard 0, and with so many shards the workflow is not in that.
	o.reconciler.Shards = 1 << 30
	mislabel := func() error {
		w.patch(fmt.Sprintf(`{"metadata":{"labels":{%q:"0"}}}`, api.LabelShard))
		return o.seeWorkflow().reconcile()
	}
	for range 2 {
		if err := mislabel(); err != nil || w.workflow().Labels[api.LabelShard] == "0" {
			t.Fatalf("a current owner left the wrong label: %v", err)
		}
	}
	w.epoch++
	if err := mislabel(); !errors.Is(err, ErrFenced) || w.workflow().Labels[api.LabelShard] != "0" {
		t.Errorf("a deposed owner went on relabelling: %v", err)
	}
}

func TestAForgedStampFencesNobody(t *testing.T) {
	w := submit(t)
	w.patch(`{"metadata":{"annotations":{"oarlock.dev/fence":"lease/999/` + string(w.key.UID) + `"}}}`)
	w.claim().finish("a", "b")
	if got, want := w.workflow().Annotations[api.AnnotationFence], "lease/1/"+string(w.key.UID); got != want {
		t.Errorf("stamp %s, want %s", got, want)
	}
}

func TestOnlyAPodThatNeverStartedIsReplaced(t *testing.T) {
	o := submit(t).claim()
	o.work()
	first := o.pod("a").UID
	o.deletePod("a")
	o.work()
	if p := o.pod("a"); p == nil || p.UID == first || api.Gated(p) {
		t.Fatalf("the unscheduled pod was not replaced: %+v", o.firstNode())
	}

	o.bind("a")
	o.patchPod("a", `{"metadata":{"finalizers":null}}`)
	o.deletePod("a")
	o.work()
	if n := o.firstNode(); n.Phase != api.Error || !strings.HasPrefix(n.Message, "pod deleted") || len(o.pods()) > 0 {
		t.Errorf("node %s (%s), with %d pods", n.Phase, n.Message, len(o.pods()))
	}
}

// The watch has expired, so only the list could tell of the loss.
func TestAListThatOvertakesAReplyStillCounts(t *testing.T) {
	t.Run("of a pod", func(t *testing.T) {
		o := submit(t).claim()
		o.faults["ungate"] = func(send func() error) error {
			err := send()
			o.patchPod("a", `{"metadata":{"finalizers":null}}`)
			o.deletePod("a")
			o.seePods()
			return err
		}
		o.reconcileTwice()
		if node := o.firstNode(); node.Phase != api.Error {
			t.Errorf("the lost pod's node is %s", node.Phase)
		}
	})
	t.Run("of a workflow", func(t *testing.T) {
		o := submit(t).claim()
		o.faults["commit"] = func(send func() error) error {
			err := send()
			o.request(http.MethodDelete, "application/json", "{}")
			o.seeWorkflow()
			return err
		}
		o.reconcileTwice()
		if p := o.pod("a"); p != nil && fence.HasResultFinalizer(p) {
			t.Errorf("the deleted workflow's pod is still held: %v", o.writes)
		}
	})
}

func (o *owner) reconcileTwice() {
	o.Helper()
	for range 2 {
		if err := o.reconcile(); err != nil {
			o.Fatal(err)
		}
		o.skew += time.Second
	}
}

func TestAPodThatOnlyLeftTheWatchIsNotGone(t *testing.T) {
	o := submit(t).claim()
	o.work()
	o.patchPod("a", `{"metadata":{"labels":{"oarlock.dev/shard":null}}}`)
	o.work()
	if o.pod("a").Labels[api.LabelShard] != "0" {
		t.Error("the pod was not brought back into the watch")
	}
	o.finish("a", "b")
}

func TestAPodThatLostItsGateIsNeverRunAgainEvenAfterACrash(t *testing.T) {
	old := submit(t).claim()
	old.faults["commit"] = lose
	_ = old.reconcile()
	old.patchPod("a", `{"spec":{"schedulingGates":null}}`)
	old.claim().work()
	if n := old.firstNode(); n.Phase != api.Error || !strings.Contains(n.Message, "lost its scheduling gate") || len(old.admitted) > 0 {
		t.Errorf("node %s (%s), after %d more runs", n.Phase, n.Message, len(old.admitted))
	}
	old.nothingHeld()
}

// retry writes what `argo retry` does for a failed first step, except that it leaves the pod.
func (w *world) retry() {
	group := api.NodeID(w.key.Name, w.key.Name+"[0]")
	const reopened = `{"phase":"Running","finishedAt":null,"message":null,"outboundNodes":null`
	w.patch(`{"metadata":{"labels":{"workflows.argoproj.io/completed":null}},"status":{"phase":null,"finishedAt":null,"message":null,"nodes":{"` +
		w.nodeID("a") + `":null,"` + group + `":` + reopened + `,"children":null},"` + w.key.Name + `":` + reopened + `}}}}`)
}

func TestNoOldResultOrWriteReachesANewPodOfTheSameName(t *testing.T) {
	old := submit(t).claim()
	old.work()
	old.exit("a", 1)
	// This owner's picture of pods stays at the first run's failure.
	next := old.claim()
	old.epoch--
	stale := old.pod("a")
	old.work()
	old.retry()
	old.work()
	old.bind("a")
	old.patch(`{"metadata":{"annotations":{"oarlock.dev/starting":null}}}`)
	old.epoch++

	if err := next.seeWorkflow().reconcile(); err != nil {
		t.Fatal(err)
	}
	if n := next.firstNode(); n.Phase.Finished() {
		t.Fatalf("the old pod's result was taken: %s", n.Phase)
	}
	if _, err := kube.PatchPod(t.Context(), stale, fence.PodChange{Complete: true}); err == nil {
		t.Error("a patch for the old pod landed on the new")
	}
	if err := kube.DeletePod(t.Context(), stale, metav1.DeleteOptions{}); err == nil {
		t.Error("a delete for the old pod landed on the new")
	}
}

func TestADeletedWorkflowHoldsNoPodAndIsForgotten(t *testing.T) {
	o := submit(t).claim()
	o.work()
	o.bind("a")
	o.request(http.MethodDelete, "application/json", "{}")
	o.work()
	o.nothingHeld()
	o.skew += linger + time.Second
	_ = o.reconcile()
	if len(o.reconciler.memories) > 0 || o.reconciler.Workflows() > 0 {
		t.Error("the workflow is still remembered")
	}
}

func TestAPanicEndsThatWorkflowWithItsCause(t *testing.T) {
	o := submit(t).claim()
	o.faults["create"] = func(func() error) error { panic("a bug") }
	o.work()
	if status := o.workflow().Status; status.Phase != api.Error || status.Message != "internal error: a bug" {
		t.Errorf("%s (%s)", status.Phase, status.Message)
	}
}
