package host

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/replica/supervisor"
	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	sharedMutex = `"synchronization": {"mutexes": [{"name": "m"}]}`
	// hangingSpec takes a mutex, starts a pod, and then reads the ConfigMap "trap".
	hangingSpec = `"spec": {` + sharedMutex + `, "entrypoint": "main", "templates": [
		{"name": "main", "dag": {"tasks": [
			{"name": "pod", "template": "pod"}, {"name": "pause", "template": "pause"}, {"name": "trap", "template": "trap", "depends": "pause"}]}},
		{"name": "pod", "container": {"image": "busybox", "command": ["true"]}},
		{"name": "pause", "suspend": {"duration": "2"}},
		{"name": "trap", "suspend": {}, "inputs": {"parameters": [{"name": "p", "valueFrom": {"configMapKeyRef": {"name": "trap", "key": "k"}}}]}}]}`
)

// hangOn has a reconcile that makes the given request block until the test ends, whatever becomes of its context. It counts them.
func (b *rig) hangOn(method, pathSuffix string) *atomic.Int32 {
	hangs := &atomic.Int32{}
	b.intercept = func(r *http.Request) error {
		_, ofShard := r.Context().Value(inTerm{}).(bool)
		if ofShard && r.Method == method && strings.HasSuffix(r.URL.Path, pathSuffix) {
			hangs.Add(1)
			blockUntil(b.Context().Done())
		}
		return nil
	}
	return hangs
}

func blockUntil(done <-chan struct{}) { <-done }

func shortHangTimeout(o *Options) { o.Watchdog = watchdog.New(time.Second) }

func (b *rig) pods() int {
	list, err := b.admin.CoreV1().Pods(b.namespace).List(b.Context(), metav1.ListOptions{})
	b.check(err)
	return len(list.Items)
}

// submitHanging returns once the workflow has its mutex and its pod.
func (b *rig) submitHanging() {
	b.create("Workflow", "hangs", "", hangingSpec)
	b.await("its pod", func() bool {
		return strings.Contains(string(b.get(store.Workflows, "hangs").JSON), `"displayName":"pod"`)
	})
}

func (b *rig) awaitLabel(resource store.Resource, name, label string) {
	b.Helper()
	b.await("the label "+label, func() bool { return api.Marked(&b.get(resource, name).ObjectMeta, label) })
}

func (b *rig) expectOne(hangs *atomic.Int32) {
	b.Helper()
	if hangs.Load() != 1 {
		b.Errorf("%d reconciles hung, want 1", hangs.Load())
	}
}

func TestAReconcileThatHangsEndsItsWorkflowAlone(t *testing.T) {
	b := newRig(t)
	hangs := b.hangOn(http.MethodGet, "/configmaps/trap")
	b.work(b.start(shortHangTimeout), 0)
	b.submitHanging()
	b.create("Workflow", "waits", "", `"spec": {`+sharedMutex+", "+instantSpec+"}")

	b.awaitPhase("hangs", api.Error)
	b.awaitPhase("waits", api.Succeeded)
	b.await("the pod to go", func() bool { return b.pods() == 0 })
	b.await("an Event", func() bool { return len(b.events(b.namespace, supervisor.ReasonHung)) == 1 })
	b.expectOne(hangs)
	stored := string(b.get(store.Workflows, "hangs").JSON)
	for _, want := range []string{"the controller hung", `"displayName":"pod"`, `"configMapKeyRef"`} {
		if !strings.Contains(stored, want) {
			t.Errorf("the workflow lacks %s: %s", want, stored)
		}
	}
	_, record, _ := strings.Cut(b.logged(), `level=ERROR msg="Reconcile hung"`)
	record, _, _ = strings.Cut(record, "\n")
	for _, want := range []string{"namespace=" + b.namespace, "workflow=hangs", "blockUntil"} {
		if !strings.Contains(record, want) {
			t.Errorf("the log lacks %s", want)
		}
	}
}

func TestAReconcileThatHangsHoldsUpNoHandOver(t *testing.T) {
	b := newRig(t)
	hangs := b.hangOn(http.MethodGet, "/configmaps/trap")
	h := b.start(func(o *Options) { o.Watchdog, o.Workers = watchdog.New(time.Hour), 2 })
	abort := b.work(h, 0)
	b.submitHanging()
	b.await("the hang", func() bool { return hangs.Load() > 0 })
	abort()

	b.work(h, 0)
	for i := range 4 { // The workflows of a new term's first list have a turn among these.
		b.expectService(fmt.Sprint("sound-", i))
	}
	b.expectOne(hangs)
}

func TestAHangIsReportedAfterItsTermAndSparesTheNextReplica(t *testing.T) {
	b := newRig(t)
	hangs := b.hangOn(http.MethodGet, "/configmaps/trap")
	abort := b.work(b.start(shortHangTimeout), 0)
	b.submitHanging()
	b.await("the hang", func() bool { return hangs.Load() > 0 })
	abort()
	b.awaitLabel(store.Workflows, "hangs", api.LabelHung)

	b.work(b.start(shortHangTimeout), 0)
	b.awaitPhase("hangs", api.Error)
	b.await("the pod to go", func() bool { return b.pods() == 0 })
	b.expectOne(hangs)
}

func TestAHungWorkflowThatCannotBeWrittenHasItsPodsStopped(t *testing.T) {
	b := newRig(t)
	hangs := b.hangOn(http.MethodGet, "/configmaps/trap")
	hang := b.intercept
	b.intercept = func(r *http.Request) error {
		if hangs.Load() > 0 && r.Method != http.MethodGet && strings.HasSuffix(r.URL.Path, "/workflows/hangs") {
			return errors.New("the connection was cut")
		}
		return hang(r)
	}
	b.work(b.start(shortHangTimeout), 0)
	b.submitHanging()
	b.await("the pod's deletion", func() bool {
		pods, err := b.kube.ListPods(t.Context(), b.get(store.Workflows, "hangs").Key())
		return err == nil && len(pods) == 1 && pods[0].DeletionTimestamp != nil
	})
	b.expectOne(hangs)
}

func TestACronWorkflowWhoseReconcileHangsIsStopped(t *testing.T) {
	b := newRig(t)
	hangs := b.hangOn(http.MethodGet, "/workflowtemplates/trap")
	abort := b.work(b.start(shortHangTimeout), 0)
	b.create("CronWorkflow", "hangs", "", `"spec": {"schedules": ["@every 1s"], "workflowSpec": {"workflowTemplateRef": {"name": "trap"}}}`)
	b.awaitLabel(store.CronWorkflows, "hangs", api.LabelHung)
	if stored := string(b.get(store.CronWorkflows, "hangs").JSON); !strings.Contains(stored, "The controller hung") {
		t.Errorf("no condition says why: %s", stored)
	}
	abort()

	b.work(b.start(shortHangTimeout), 0)
	b.create("CronWorkflow", "sound", "", `"spec": {"schedules": ["@every 1s"], "workflowSpec": {`+instantSpec+"}}")
	b.await("a scheduled workflow", func() bool {
		list, err := b.kube.ListMetadata(t.Context(), store.Workflows, b.namespace, metav1.ListOptions{})
		return err == nil && len(list.Items) > 0
	})
	b.expectOne(hangs)
}

func TestCleanUpThatHangsSkipsThatWorkflow(t *testing.T) {
	const expiring = `"spec": {` + instantSpec + `, "ttlStrategy": {"secondsAfterSuccess": 0}}`
	for name, trap := range map[string]struct{ method, marks, fields string }{
		"of the workflow": {http.MethodDelete, "", expiring},
		"of its artifacts": {
			http.MethodPut, fmt.Sprintf(`, "finalizers": [%q], "labels": {%q: "true"}`, api.FinalizerArtifactGC, api.LabelCompleted),
			`"spec": {` + instantSpec + `}, "status": {"phase": "Succeeded"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newRig(t)
			hangs := b.hangOn(trap.method, "/workflows/hangs")
			abort := b.work(b.start(shortHangTimeout), 0)
			b.create("Workflow", "hangs", trap.marks, trap.fields)
			b.awaitLabel(store.Workflows, "hangs", api.LabelCleanUpHung)
			abort()

			b.work(b.start(shortHangTimeout), 0)
			b.create("Workflow", "sound", "", expiring)
			b.await("a sound workflow to be collected", func() bool {
				_, err := b.kube.Get(t.Context(), store.Workflows, b.namespace, "sound")
				return apierrors.IsNotFound(err)
			})
			b.expectOne(hangs)
		})
	}
}

func TestCleanUpThatPanicsEndsNoReplica(t *testing.T) {
	b := newRig(t)
	b.intercept = func(r *http.Request) error {
		if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "/workflows/panics") {
			panic("a bug")
		}
		return nil
	}
	b.work(b.start(shortHangTimeout), 0)
	b.create("Workflow", "panics", "", `"spec": {`+instantSpec+`, "ttlStrategy": {"secondsAfterSuccess": 0}}`)
	b.await("a report", func() bool { return strings.Contains(b.logged(), `msg="Reconcile panicked"`) })
	b.expectService("sound")
}
