package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/proxy"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestForgeriesStayInTheirNamespace(t *testing.T) {
	ns, forger := sideBySide(t), cluster.Namespace(t)
	templates := []string{steps("work", "after"), rig.Shell("work", rig.Block+"; echo genuine >/tmp/out", givesOut), rig.Shell("after", "")}
	name := ns.Submit("target", "", templates...)
	awaitAlive(ns, name, "work")
	wf := awaitPhase(ns, name, "work", api.Running)
	pod := ns.AwaitPod(name, "its pod", func(invariants.Pod) bool { return true }).Pod

	forgeResult(t, forger, pod)
	for _, owners := range [][]metav1.OwnerReference{pod.OwnerReferences, nil} {
		for _, gates := range [][]corev1.PodSchedulingGate{{{Name: api.SchedulingGate}}, nil} {
			forgePod(t, forger, pod, owners, gates)
		}
	}

	// A namesake bears all its marks, and then the stamp of an owner to come.
	namesake := forger.Object(name, "", templates...)
	namesake.SetLabels(map[string]string{api.LabelShard: wf.Labels[api.LabelShard]})
	namesake.SetAnnotations(map[string]string{api.AnnotationFence: wf.Annotations[api.AnnotationFence], api.AnnotationStarting: string(pod.UID)})
	awaitAlive(forger, forger.Create(namesake), "work")
	own := awaitPhase(forger, name, "work", api.Running)
	lease, _, _ := strings.Cut(own.Annotations[api.AnnotationFence], "/")
	forged := fmt.Sprintf("%s/%d/%s", lease, 1<<40, own.UID)
	_, err := forger.WorkflowAPI.Patch(t.Context(), name, types.MergePatchType,
		fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, api.AnnotationFence, forged), metav1.PatchOptions{})
	rig.Check(t, err)
	forger.Do(name, client.Action{Verb: client.Terminate})
	if forger.Expect(name, api.Failed).Annotations[api.AnnotationFence] == forged {
		t.Error("the forged stamp was kept")
	}

	if !ns.Alive(name, "work") {
		t.Fatalf("a forgery stopped %s", ns.Describe(name))
	}
	ns.Signal(name, "work", "go")
	expectText(t, "the output", output(ns.Expect(name, api.Succeeded).Node("work")), "genuine")
	ns.ExpectRuns(name, rig.Runs{"work": 1, "after": 1})
}

// forgeResult reports outputs for another namespace's pod.
func forgeResult(t *testing.T, forger *rig.Namespace, pod *corev1.Pod) {
	result := object(`{apiVersion: %s, kind: WorkflowTaskResult, metadata: {name: %s, annotations: {oarlock.dev/pod: %q, oarlock.dev/outputs-of: %[3]q}},
		message: forged, outputs: {parameters: [{name: out, value: forged}]}}`, api.APIVersion, pod.Annotations[api.AnnotationNodeID], pod.UID)
	result.SetLabels(pod.Labels)
	result.SetOwnerReferences(pod.OwnerReferences)
	_, err := cluster.Dynamic.Resource(client.Resource("workflowtaskresults")).Namespace(forger.Name).Create(t.Context(), result, metav1.CreateOptions{})
	rig.Check(t, err)
}

// forgePod makes a failing pod with the name and marks of another namespace's. Once a replica has let go of it, it removes it.
func forgePod(t *testing.T, forger *rig.Namespace, like *corev1.Pod, owners []metav1.OwnerReference, gates []corev1.PodSchedulingGate) {
	_, err := forger.PodAPI.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: like.Name, Labels: like.Labels, Annotations: like.Annotations, Finalizers: like.Finalizers, OwnerReferences: owners},
		Spec: corev1.PodSpec{
			SchedulingGates: gates, RestartPolicy: corev1.RestartPolicyNever, HostNetwork: true,
			Containers: []corev1.Container{{Name: "main", Image: "busybox", Command: []string{"false"}}},
		},
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	rig.Await(t, "the end of a forged pod", func() bool {
		p, err := forger.PodAPI.Get(t.Context(), like.Name, metav1.GetOptions{})
		if err == nil && len(p.Finalizers) == 0 {
			err = forger.PodAPI.Delete(t.Context(), like.Name, *metav1.NewDeleteOptions(0))
		}
		return apierrors.IsNotFound(err)
	})
}

// The flood's commits are held, so that it keeps every worker that it can get for as long as the test likes.
func TestAFloodHoldsUpOnlyItsOwnNamespace(t *testing.T) {
	// UIDs are random. Of this many, a replica has too few for its workers less than once in a million runs.
	const workers, flood = 32, 210
	fleet, ns, flooder := cluster.Fleet(t), cluster.Namespace(t), cluster.Namespace(t)
	silenceEvents(t)
	ebb := make(chan struct{})
	release := sync.OnceFunc(func() { close(ebb) })
	defer release()
	var held sync.Map
	fleet.SetFaults(proxy.Faults{Write: func(w proxy.Write) proxy.Fate {
		if w.Method != http.MethodPut || !strings.Contains(w.Path, "/"+flooder.Name+"/") {
			return proxy.Fate{}
		}
		held.Store(w.Path, true)
		return proxy.Fate{Hold: ebb}
	}})
	createMany(t, flooder.WorkflowAPI, flood, "Workflow", "entrypoint: main, templates: ["+instant+"]")
	rig.Await(t, "the flood to take its workers", func() bool {
		count := 0
		for range held.Range {
			count++
		}
		return count >= workers*len(fleet.Running())
	})

	var waits []invariants.Wait
	for i := range 12 {
		name := ns.Submit(fmt.Sprint("sound-", i), "", instant)
		ns.Expect(name, api.Succeeded)
		waits = append(waits, ns.Waits(name)...)
	}
	expectWithin(t, "beside a flood", waits, noPause)

	release()
	for i := range flood {
		flooder.Expect(fmt.Sprint("n", i), api.Succeeded)
	}
}
