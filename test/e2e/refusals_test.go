package e2e

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

const policy = "only the team may edit this"

// What awaitWhy waits for.
const saysAll, saysNone = true, false

// awaitWhy waits until `oarlock why` says all of the given things, or none of them.
func awaitWhy(t *testing.T, ns *rig.Namespace, name string, says bool, parts ...string) {
	t.Helper()
	rig.Await(t, "why to say, or stop saying, "+strings.Join(parts, " and "), func() bool {
		said := cluster.Oarlock(t, "why", "-n", ns.Name, name)
		return !slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(said, part) != says })
	})
}

func TestStoppingNeedsNoCommit(t *testing.T) {
	t.Parallel()
	for verb, message := range map[client.Verb]string{
		client.Terminate: "strategy:  Terminate", client.Stop: "strategy:  Stop", client.KFPTerminate: "exceeded its deadline",
	} {
		t.Run(string(verb), func(t *testing.T) {
			ns := sideBySide(t)
			name := ns.Submit("refused", "onExit: last", steps("work"), rig.Shell("work", rig.Sleep), rig.Shell("last", ""))
			awaitAlive(ns, name, "work")
			lift := ns.RefuseCommits(policy)
			ns.Do(name, client.Action{Verb: verb})
			awaitDead(ns, name, "work")
			awaitWhy(t, ns, name, saysAll, "Cannot write the workflow", policy)
			if ns.Workflow(name).Status.Phase.Finished() {
				t.Fatal("the webhook let a commit through")
			}

			lift()
			expectText(t, "the step's message", ns.Expect(name, api.Failed).Node("work").Message, message)
			ns.ExpectRuns(name, rig.Runs{"work": 1, "last": map[bool]int{true: 0, false: 1}[verb == client.Terminate]})
			awaitWhy(t, ns, name, saysNone, policy)
		})
	}
}

func TestAnUnwritableWorkflowLetsItsNamespaceGo(t *testing.T) {
	t.Parallel()
	ctx, namespaces := t.Context(), cluster.Kube.CoreV1().Namespaces()
	made, err := namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	rig.Check(t, err)
	ns := cluster.Existing(t, made.Name)
	name := ns.Submit("refused", "", rig.Shell("main", rig.Sleep))
	awaitAlive(ns, name, "main")
	// Deleting pods before all else, as Kubernetes does, leaves the workflow there to be written.
	_, err = ns.WorkflowAPI.Patch(ctx, name, types.MergePatchType, []byte(`{"metadata": {"finalizers": ["example.com/last"]}}`), metav1.PatchOptions{})
	rig.Check(t, err)
	ns.RefuseCommits(policy)

	rig.Check(t, ns.PodAPI.Delete(ctx, name, metav1.DeleteOptions{}))
	awaitDead(ns, name, "main")
	awaitWhy(t, ns, name, saysAll, policy)
	if _, err := ns.PodAPI.Get(ctx, name, metav1.GetOptions{}); err != nil {
		t.Fatalf("a pod whose result may yet be committed was let go: %v", err)
	}

	rig.Check(t, namespaces.Delete(ctx, ns.Name, metav1.DeleteOptions{}))
	rig.Await(t, "the pod to go", func() bool {
		_, err := ns.PodAPI.Get(ctx, name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	_, err = ns.WorkflowAPI.Patch(ctx, name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
	rig.Check(t, err)
}

// refuseUpdates has a webhook give its verdict on the updates of pods that it picks, until lift is called.
func refuseUpdates(ns *rig.Namespace, verdict rig.Verdict, picks func(rig.Admission) bool) (lift func()) {
	var lifted atomic.Bool
	ns.Webhook(func(a rig.Admission) rig.Verdict {
		if a.Old == nil || lifted.Load() || !picks(a) {
			return rig.Verdict{}
		}
		return verdict
	})
	return func() { lifted.Store(true) }
}

func TestARefusedUngateIsNamed(t *testing.T) {
	t.Parallel()
	for words, verdict := range map[string]rig.Verdict{
		policy:                              {Refusal: policy},
		"pod updates may not change fields": {Patch: `[{"op": "add", "path": "/spec/containers/0/env/-", "value": {"name": "X", "value": "1"}}]`},
	} {
		t.Run(words, func(t *testing.T) {
			ns := sideBySide(t)
			lift := refuseUpdates(ns, verdict, func(rig.Admission) bool { return true })
			name := ns.Submit("held", "", rig.Shell("main", ""))
			expectText(t, "the workflow's message", awaitMessage(ns, name, name, words).Status.Message, words)
			awaitWhy(t, ns, name, saysAll, words)
			lift()
			ns.Expect(name, api.Succeeded)
			ns.ExpectRuns(name, rig.Runs{"main": 1})
		})
	}
}

func TestARefusedFinalizerRemovalIsNamed(t *testing.T) {
	ns := sideBySide(t)
	lift := refuseUpdates(ns, rig.Verdict{Refusal: policy}, func(a rig.Admission) bool { return len(a.Pod.Finalizers) < len(a.Old.Finalizers) })
	name := ns.Submit("kept", "", rig.Shell("main", ""))
	ns.Expect(name, api.Succeeded)
	awaitWhy(t, ns, name, saysAll, "Cannot release pod "+name, policy)
	lift()
	awaitWhy(t, ns, name, saysNone, policy)
}

func TestAPodThatAWebhookKeepsFromBeingStoppedIsDeleted(t *testing.T) {
	ns := sideBySide(t)
	name := ns.Submit("kept", "", rig.Shell("main", rig.Sleep))
	awaitAlive(ns, name, "main")
	lift := refuseUpdates(ns, rig.Verdict{Refusal: "out of order", Code: 500}, func(rig.Admission) bool { return true })
	ns.Do(name, client.Action{Verb: client.Terminate})
	awaitDead(ns, name, "main")
	lift()
	ns.Expect(name, api.Failed)
}

func TestAnotherControllersGateIsNamed(t *testing.T) {
	ns := sideBySide(t)
	const gate = "kueue.x-k8s.io/admission"
	patchNewPods(ns, `[{"op": "add", "path": "/spec/schedulingGates/-", "value": {"name": "`+gate+`"}}]`)
	name := ns.Submit("queued", "", rig.Shell("main", ""))
	awaitMessage(ns, name, name, gate)
	awaitWhy(t, ns, name, saysAll, gate)
	ns.AwaitPod(name, "our gate to come off", func(p invariants.Pod) bool { return !api.Gated(p.Pod) })
	_, err := ns.PodAPI.Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec": {"schedulingGates": null}}`), metav1.PatchOptions{})
	rig.Check(t, err)
	ns.Expect(name, api.Succeeded)
}
