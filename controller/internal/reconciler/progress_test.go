package reconciler

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/reconciler/facts"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

// crowded returns a workflow at generation 2, whose room is all taken by uncommitted pods that were decided from the
// given generation. It also returns the room that is left.
func crowded(generation int64) (_ *fence.PodIndex, _ fence.Pods, room int) {
	at := func(generation int64) *fence.PodIndex {
		return fence.NewPodIndex(&api.Workflow{ObjectMeta: metav1.ObjectMeta{UID: "w", Generation: generation}}, fence.Stamp{Lease: "lease", Epoch: 1})
	}
	index, pods := at(2), fence.Pods{ByName: map[string]*corev1.Pod{}}
	for i := range index.MaxGated() {
		pods.ByName[strconv.Itoa(i)] = at(generation).Gate(&corev1.Pod{}, "", "0", "")
	}
	f := facts.New(index, pods, facts.NewKept(), time.Now())
	f.OpenBatch()
	return index, pods, f.Room()
}

// The term's other lists have yet to come, so the shard's locks wait anew for each workflow that may hold a permit.
func TestASecondListWakesWhatThePermitsWaitFor(t *testing.T) {
	w := submit(t)
	w.patch(`{"metadata":{"annotations":{"` + api.AnnotationPermits + `":"{}"}}}`)
	o := w.claim()
	list := must(kube.List(t.Context(), store.Workflows, w.key.Namespace, metav1.ListOptions{FieldSelector: "metadata.name=" + w.key.Name}))
	if woken := o.reconciler.WorkflowsListed(list.Items, store.VersionOf(list.ResourceVersion)); !slices.Contains(woken, w.key) {
		t.Errorf("the list woke %v", woken)
	}
}

func TestAFullBatchWhoseCommitWasLostCanBeAdopted(t *testing.T) {
	if _, _, room := crowded(2); room == 0 {
		t.Error("the pods leave no room for their own adoption")
	}
}

func TestAReconcileWithNoRoomIsRepeatedOnlyIfItMakesSome(t *testing.T) {
	index, pods, room := crowded(1)
	next := func() time.Time {
		r := reconcile{now: time.Unix(1000, 0), mem: &memory{loaded: &loaded{index: index}}, view: &view{Pods: pods}}
		r.requeue, r.decided = &requeue{now: r.now}, facts.New(index, pods, facts.NewKept(), r.now)
		r.requeueForRoom(nil)
		return r.requeue.next
	}
	if room != 0 || !next().Equal(time.Unix(1000, 0)) {
		t.Errorf("with abandoned pods to delete: room %d, next reconcile at %v", room, next())
	}

	clear(pods.ByName)
	index.Workflow.Annotations = map[string]string{api.AnnotationStarting: "ungated"}
	if index.Reload(); !next().IsZero() {
		t.Errorf("with nothing to do: next reconcile at %v", next())
	}
}

func TestAListablePodThatIsBeingDeletedLosesItsFinalizer(t *testing.T) {
	index, pods, _ := crowded(2)
	pod := pods.ByName["0"]
	pod.DeletionTimestamp = new(metav1.Now())
	if action := index.Action(pod, "0", time.Now()); !action.Change.Complete {
		t.Errorf("its action is %+v", action)
	}
}

func TestAnOpenNodesPodIsMissedWhileTheWorkflowIsUnchanged(t *testing.T) {
	o := submit(t).claim()
	o.work()
	o.bind("a")
	o.patchPod("a", `{"metadata":{"finalizers":null,"labels":{"workflows.argoproj.io/completed":"true"}}}`)
	if err := admin.CoreV1().Pods(o.key.Namespace).Delete(t.Context(), o.pod("a").Name, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	o.seePods().deletePod("a")
	o.work()
	if n := o.firstNode(); n.Phase != api.Error {
		t.Errorf("node %s (%s)", n.Phase, n.Message)
	}
}

func TestADeletedWorkflowsPodIsForgottenOnceItsNameIsAnothers(t *testing.T) {
	o := submit(t).claim()
	o.work()
	namesake := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: o.pod("a").Name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "busybox"}}},
	}
	o.deletePod("a")
	o.request(http.MethodDelete, "application/json", "{}")
	o.faults["complete"] = loseReply
	_ = o.seeWorkflow().seePods().reconcile()
	must(admin.CoreV1().Pods(o.key.Namespace).Create(t.Context(), namesake, metav1.CreateOptions{}))
	o.writes = nil
	o.work()
	o.wrote("")
	if pods := o.reconciler.cache.View(o.key).Pods; len(pods) > 0 {
		t.Errorf("%d pods are still held", len(pods))
	}
}

func TestAPodThatMayNotBeGivenADeadlineIsDeleted(t *testing.T) {
	o := submit(t).claim()
	o.work()
	o.bind("a")
	o.patch(`{"spec":{"shutdown":"Terminate"}}`)
	o.faults["stop"] = func(func() error) error {
		return apierrors.NewForbidden(corev1.Resource("pods"), "a", errors.New("exceeded quota: terminating"))
	}
	o.writes = nil
	o.work()
	o.wrote("commit stop delete complete")
	o.nothingHeld()
}

// cutFirstDeletion passes on every request but that one.
type cutFirstDeletion struct {
	http.RoundTripper
	done bool
}

func (c *cutFirstDeletion) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodDelete && !c.done {
		c.done = true
		return nil, io.ErrUnexpectedEOF
	}
	return c.RoundTripper.RoundTrip(request)
}

func TestOneLostDeletionLeavesOneTaskResult(t *testing.T) {
	w := submit(t)
	const result = `{"apiVersion":%[1]q,"kind":"WorkflowTaskResult","metadata":{"generateName":"r-","labels":{%q:%[3]q},
		"ownerReferences":[{"apiVersion":%[1]q,"kind":"Workflow","name":%[3]q,"uid":%q}]}}`
	for range 4 {
		must(admin.CoreV1().RESTClient().Post().AbsPath("/apis", api.APIVersion, "namespaces", w.key.Namespace, string(store.TaskResults)).
			SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").
			Body(fmt.Appendf(nil, result, api.APIVersion, api.LabelWorkflow, w.key.Name, w.key.UID)).DoRaw(t.Context()))
	}
	lossy := must(store.NewKube(restConfig, &http.Client{Transport: &cutFirstDeletion{RoundTripper: must(rest.TransportFor(restConfig))}}))
	err := lossy.DeleteTaskResults(t.Context(), w.key)
	left := must(kube.List(t.Context(), store.TaskResults, w.key.Namespace, metav1.ListOptions{LabelSelector: api.LabelWorkflow + "=" + w.key.Name}))
	if err == nil || len(left.Items) != 1 {
		t.Errorf("%d are left, and the error is %v", len(left.Items), err)
	}
}
