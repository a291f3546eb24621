package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// injectSidecar adds to each pod a container that runs a script.
func injectSidecar(ns *rig.Namespace, script string) {
	ns.Webhook(func(a rig.Admission) rig.Verdict {
		if a.Old != nil {
			return rig.Verdict{}
		}
		return rig.Verdict{Patch: fmt.Sprintf(`[{"op": "add", "path": "/spec/containers/-", "value": {"name": "collector", "image": "busybox", "imagePullPolicy": "IfNotPresent",
			"command": ["sh", "-c", %q], "volumeMounts": [{"name": "marks", "mountPath": "/marks"}]}}]`, script)}
	})
}

func TestAnInjectedSidecarGetsTimeToEnd(t *testing.T) {
	ns := sideBySide(t)
	injectSidecar(ns, "until [ -e /marks/reports.main ]; do sleep 0.2; done; sleep 3")
	name := ns.Submit("reports", "", rig.Shell("main", ""))
	ns.Expect(name, api.Succeeded)
	ended := func(p invariants.Pod) bool {
		return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
	}
	if p := ns.AwaitPod(name, "the pod's end", ended); p.Status.Phase != corev1.PodSucceeded {
		t.Errorf("the pod has the annotations %v, and the status %s", p.Annotations, asJSON(t, p.Status))
	}
}

func TestATerminateDoesNotWaitForAnInjectedSidecar(t *testing.T) {
	ns := sideBySide(t)
	injectSidecar(ns, "sleep 1000")
	name := ns.Submit("terminated", "", steps("first", "ask"), rig.Shell("first", ""), "{name: ask, suspend: {}}")
	exited := awaitPhase(ns, name, "first", api.Succeeded).Node("first").FinishedAt
	ns.Do(name, client.Action{Verb: client.Terminate})
	ended := ns.Expect(name, api.Failed).Status.FinishedAt
	p := ns.AwaitPod(name, "the pod's stop", func(p invariants.Pod) bool { return p.Spec.ActiveDeadlineSeconds != nil })
	// Both times are the replica's, and of one reconcile or the next.
	var stoppedAt int64
	if _, err := fmt.Sscan(p.Annotations["oarlock.dev/stopped-at"], &stoppedAt); err != nil || stoppedAt > ended.Add(stopBound).Unix() {
		t.Errorf("the step ended at %d and the workflow at %d, but the pod was stopped at %d: %v", exited.Unix(), ended.Unix(), stoppedAt, err)
	}
}
