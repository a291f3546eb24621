package reconciler

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
)

func TestATerminateEndsABatchOfCreates(t *testing.T) {
	o := submitSpec(t, strings.Replace(twoSteps, `"name":"a",`, `"name":"a","withItems":[1,2,3],`, 1)).claim()
	o.faults["create"] = func(send func() error) error {
		o.patch(`{"spec":{"shutdown":"Terminate"}}`)
		o.seeWorkflow()
		return send()
	}
	_ = o.reconcile()
	o.wrote("create")
	if o.work(); !o.workflow().Status.Phase.Finished() || len(o.pods()) > 0 {
		t.Errorf("%s, with %d pods left", o.workflow().Status.Phase, len(o.pods()))
	}
}

func TestAPodThatWaitedForACommitIsNotAdoptedOnceItWouldDiffer(t *testing.T) {
	t.Parallel()
	w := submit(t)
	configMaps := admin.CoreV1().ConfigMaps(w.key.Namespace)
	configMap := must(configMaps.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: w.key.Name, Labels: map[string]string{api.LabelConfigMapType: "Parameter"}},
		Data:       map[string]string{"tag": "old"},
	}, metav1.CreateOptions{}))
	arguments := fmt.Sprintf(`"arguments":{"parameters":[{"name":"tag","valueFrom":{"configMapKeyRef":{"name":%q,"key":"tag"}}}]}`, configMap.Name)
	w.recreate(w.manifest(with(arguments, strings.Replace(twoSteps, "busybox", "busybox:{{workflow.parameters.tag}}", 1))))
	o := w.claim()
	refused := func(writes string) {
		o.faults["commit"] = deny
		_ = o.reconcile()
		o.wrote(writes)
	}
	refused("create commit")
	configMap.Data["tag"] = "new"
	must(configMaps.Update(t.Context(), configMap, metav1.UpdateOptions{}))
	refused("commit")

	o.skew += maxNameWait
	o.work()
	o.finish("a", "b")
	for _, p := range o.pods() {
		if image := must(admin.CoreV1().Pods(p.Namespace).Get(t.Context(), p.Name, metav1.GetOptions{})).Spec.Containers[0].Image; image != "busybox:new" {
			t.Errorf("pod %s ran %s", p.Name, image)
		}
	}
}

func TestAPodThatADeposedOwnerRelabelledStillRuns(t *testing.T) {
	t.Parallel()
	w := submit(t)
	o := w.claim()
	o.faults["create"] = func(send func() error) error {
		w.check(send())
		w.patchPod("a", fmt.Sprintf(`{"metadata":{"labels":{%q:"7"}}}`, api.LabelShard))
		return io.ErrUnexpectedEOF
	}
	o.work()
	o.skew += maxNameWait
	o.work()
	o.finish("a", "b")
}

func TestARetryDoesNotInheritARefusalWhoseCommitWentUnanswered(t *testing.T) {
	w := submit(t)
	o := w.claim()
	o.faults["create"] = func(func() error) error { return apierrors.NewBadRequest("no such pod is allowed") }
	o.faults["commit"] = func(send func() error) error { return errors.Join(send(), io.ErrUnexpectedEOF) }
	_ = o.reconcile() // What matters is what it stored.
	if !fence.Finished(w.workflow()) {
		t.Fatalf("the refusal did not end the workflow: %+v", w.firstNode())
	}

	w.patch(`{"metadata":{"labels":{"workflows.argoproj.io/completed":null}},"status":{"phase":null,"message":null,"finishedAt":null,"nodes":null}}`)
	w.skew += time.Second
	if o.work(); len(w.admitted) != 1 {
		t.Errorf("%d pods were let run, and the node is %+v", len(w.admitted), w.firstNode())
	}
}

func TestAContainerThatNamesAParentSpanKeepsIt(t *testing.T) {
	own := []corev1.EnvVar{{Name: "TRACEPARENT", Value: "own"}}
	ours := []corev1.EnvVar{{Name: "TRACEPARENT", Value: "node"}, {Name: "TRACESTATE", Value: "a=b"}}
	spec := corev1.PodSpec{InitContainers: []corev1.Container{{Env: own}}, Containers: []corev1.Container{{}}}
	setParentSpan(&spec, ours)
	if !slices.Equal(spec.Containers[0].Env, ours) || !slices.Equal(spec.InitContainers[0].Env, own) {
		t.Errorf("got %v", spec)
	}
}
