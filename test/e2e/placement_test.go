package e2e

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestANodeNameNeedsNoTolerationThatAPolicyForbids(t *testing.T) {
	ns := sideBySide(t)
	ns.Webhook(func(a rig.Admission) rig.Verdict {
		if slices.ContainsFunc(a.Pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "" }) {
			return rig.Verdict{Refusal: "a toleration must name its taint"}
		}
		return rig.Verdict{}
	})
	name := ns.Submit("pinned", "podSpecPatch: 'nodeName: chosen'", rig.Shell("main", ""))
	if p := ns.AwaitPod(name, "the pod", func(invariants.Pod) bool { return true }); p.Spec.Affinity == nil {
		t.Errorf("the pod may run on any host: %s", asJSON(t, p.Spec))
	}
}
