package pod

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestInjectedSidecarsGetTimeOnlyAfterTheStep(t *testing.T) {
	inject := func(p *corev1.Pod) { p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "mesh"}) }
	ended := []event{exits("main", 0), runs("mesh")}
	for name, c := range map[string]struct {
		template string
		events   []event
		now      int
		stepLive bool
		due      time.Time
	}{
		"the step has ended":   {plain, ended, 11, false, at(25).Time},
		"the step has failed":  {plain, []event{exits("main", 1), runs("mesh")}, 11, false, at(25).Time},
		"a short grace period": {plain + "podSpecPatch: 'terminationGracePeriodSeconds: 4'", ended, 11, false, at(14).Time},
		"it started late": {plain, []event{exits("main", 0), inState("mesh",
			corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: at(20)}})}, 26, false, at(35).Time},
		"the time is up":           {template: plain, events: ended, now: 25},
		"the node's clock is fast": {template: plain, events: ended, now: -60},
		"it is known not to end": {template: plain + "metadata: {annotations: {workflows.argoproj.io/kill-cmd-mesh: x}}", events: ended,
			now: 11},
		"the step runs":           {template: plain, events: []event{runs("main"), exits("mesh", 0)}, now: 11, stepLive: true},
		"a declared sidecar runs": {template: withHelper, events: append(ended, runs("db")), now: 11, stepLive: true},
	} {
		p := podAfter(t, c.template, append(c.events, inject)...)
		Trim(p)
		if live, due := StepLive(p), SidecarsDue(p, at(c.now).Time); live != c.stepLive || !due.Equal(c.due) {
			t.Errorf("%s: the step's being live is %t, and the sidecars are due at %v", name, live, due)
		}
	}
}

func TestAStepThatAsksForASidecarSharesNoProcesses(t *testing.T) {
	for metadata, want := range map[string]bool{
		"annotations: {vault.hashicorp.com/agent-inject: 'true'}": false,
		"labels: {sidecar.istio.io/inject: 'true'}":               false,
		"labels: {sidecar.istio.io/inject: 'false'}":              true,
	} {
		s := build(t, request(t, plain+"metadata: {"+metadata+"}", "")).Pod.Spec
		// Something must still pass SIGTERM on.
		same(t, []bool{isTrue(s.ShareProcessNamespace), len(s.Containers[0].Command) == 1}, []bool{want, want})
	}
}
