package e2e

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/retry"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// threeSteps has a step b that waits for its signal, and then gives c an output.
var threeSteps = []string{
	steps("a", "b", `c, when: "{{steps.b.outputs.parameters.out}} == kept"`),
	rig.Shell("a", ""), rig.Shell("b", rig.Block+"; echo kept >/tmp/out", givesOut), rig.Shell("c", ""),
}

func startThreeSteps(ns *rig.Namespace, settings string) (name string) {
	name = ns.Submit("w", settings, threeSteps...)
	awaitAlive(ns, name, "b")
	awaitPhase(ns, name, "b", api.Running)
	return name
}

func finishThreeSteps(ns *rig.Namespace, name string) {
	ns.Signal(name, "b", "go")
	ns.Expect(name, api.Succeeded)
	ns.ExpectRuns(name, rig.Runs{"a": 1, "b": 1, "c": 1})
}

// replace does what `kubectl replace` does.
func replace(t *testing.T, ns *rig.Namespace, file *unstructured.Unstructured) {
	rig.Check(t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := ns.WorkflowAPI.Get(t.Context(), file.GetName(), metav1.GetOptions{})
		if err == nil {
			file.SetResourceVersion(live.GetResourceVersion())
			_, err = ns.WorkflowAPI.Update(t.Context(), file, metav1.UpdateOptions{})
		}
		return err
	}))
	ns.CatchUp(file.GetName())
}

func TestAReplacedWorkflowGoesOnAndKeepsItsLock(t *testing.T) {
	ns := sideBySide(t)
	const settings = takesMutex + ", podGC: {strategy: OnPodCompletion, deleteDelayDuration: 0s}"
	name := startThreeSteps(ns, settings)
	rival := ns.Submit("rival", takesMutex, rig.Shell("main", "[ -e /marks/w.c ]"))
	awaitQueued(ns, rival)

	replace(t, ns, ns.Object(name, settings, threeSteps...))
	awaitPhase(ns, name, "b", api.Running)
	finishThreeSteps(ns, name)
	ns.Expect(rival, api.Succeeded)

	replace(t, ns, ns.Object(name, settings, threeSteps...))
	expectText(t, "the message", ns.Expect(name, api.Error).Status.Message, "kubectl replace")
	ns.ExpectRuns(name, rig.Runs{"a": 1})
}

func TestAWorkflowThatIsReplacedWithAnotherSpecKeepsItsLockUntilItsPodExits(t *testing.T) {
	ns := sideBySide(t)
	name := ns.Submit("w", takesMutex, rig.Shell("main", `trap 'sleep 1; echo >$MARK.exited; exit' TERM; `+rig.Block))
	awaitAlive(ns, name, "main")
	rival := ns.Submit("rival", takesMutex, rig.Shell("main", "[ -e /marks/w.main.exited ]"))
	awaitQueued(ns, rival)

	replace(t, ns, ns.Object(name, "", rig.Shell("main", "")))
	expectText(t, "the message", ns.Expect(name, api.Error).Status.Message, "a different spec")
	ns.Expect(rival, api.Succeeded)
	ns.ExpectRuns(name, rig.Runs{"main": 1})
}

func TestAPodThatLosesItsMetadataStillGivesItsOutputs(t *testing.T) {
	for name, lost := range map[string]string{
		"annotations":           `"annotations": null`,
		"annotations and owner": `"annotations": null, "ownerReferences": null`,
		"everything":            `"annotations": null, "ownerReferences": null, "labels": null`,
	} {
		t.Run(name, func(t *testing.T) {
			ns := sideBySide(t)
			name := startThreeSteps(ns, "")
			wf := ns.Workflow(name)
			podName := wf.PodName(wf.Node("b"))
			_, err := ns.PodAPI.Patch(t.Context(), podName, types.MergePatchType, []byte(`{"metadata": {`+lost+`}}`), metav1.PatchOptions{})
			rig.Check(t, err)
			rig.Await(t, "the pod's annotations", func() bool {
				p, err := ns.PodAPI.Get(t.Context(), podName, metav1.GetOptions{})
				return err == nil && p.Annotations[api.AnnotationNodeID] != ""
			})
			finishThreeSteps(ns, name)
			// The garbage collector does not take a pod that has no owner.
			rig.Check(t, ns.PodAPI.Delete(t.Context(), podName, metav1.DeleteOptions{}))
		})
	}
}

func TestAWorkflowThatIsCreatedBesideItsOrphansAdoptsThem(t *testing.T) {
	for _, file := range []string{"a saved copy", "its manifest"} {
		t.Run(file, func(t *testing.T) {
			ns := sideBySide(t)
			name := startThreeSteps(ns, takesMutex)
			again, err := ns.WorkflowAPI.Get(t.Context(), name, metav1.GetOptions{})
			rig.Check(t, err)
			again.SetResourceVersion("")
			if file == "its manifest" {
				again = ns.Object(name, takesMutex, threeSteps...)
			}
			rig.Check(t, ns.WorkflowAPI.Delete(t.Context(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
			rig.Await(t, "the workflow to go", func() bool {
				_, err := ns.WorkflowAPI.Get(t.Context(), name, metav1.GetOptions{})
				return apierrors.IsNotFound(err)
			})
			ns.CatchUp(ns.Create(again))
			ns.Await(name, "its first commit", func(wf invariants.Workflow) bool { return wf.Generation > 1 })
			finishThreeSteps(ns, name)
		})
	}
}

func TestAWorkflowThatIsDeletedAndCreatedAtOnceRunsAfresh(t *testing.T) {
	ns := sideBySide(t)
	name := startThreeSteps(ns, "")
	ns.Do(name, client.Action{Verb: client.Delete})
	ns.CatchUp(ns.Submit(name, "", threeSteps...))
	ns.Await(name, "a second run of b", func(invariants.Workflow) bool { return ns.Runs(name, "b") == 2 })
	ns.Signal(name, "b", "go")
	ns.Expect(name, api.Succeeded)
	ns.ExpectRuns(name, rig.Runs{"a": 2, "b": 2})
}

func TestAParameterFromAConfigMapOutlivesIt(t *testing.T) {
	ns := sideBySide(t)
	configMaps := cluster.Kube.CoreV1().ConfigMaps(ns.Name)
	_, err := configMaps.Apply(t.Context(), corev1.ConfigMap("values", ns.Name).WithData(map[string]string{"k": "first"}).
		WithLabels(map[string]string{api.LabelConfigMapType: "Parameter"}), metav1.ApplyOptions{FieldManager: "test"})
	rig.Check(t, err)
	name := ns.Submit("w", "arguments: {parameters: [{name: p, valueFrom: {configMapKeyRef: {name: values, key: k}}}]}",
		steps("wait", "after"), "{name: wait, suspend: {}}", rig.Shell("after", "[ {{workflow.parameters.p}} = first ]"))
	awaitPhase(ns, name, "wait", api.Running)
	rig.Check(t, configMaps.Delete(t.Context(), "values", metav1.DeleteOptions{}))
	ns.Do(name, client.Action{Verb: client.Resume})
	ns.Expect(name, api.Succeeded)
}
