package pod

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
)

func TestAnExitThatTheKubeletRestartsEndsNothing(t *testing.T) {
	main := func(fields string) string { return "container: {image: app, command: [work], " + fields + "}\n" }
	rule := func(action, operator string) string {
		return "restartPolicy: Never, restartPolicyRules: [{action: " + action + ", exitCodes: {operator: " + operator + ", values: [42]}}]"
	}
	for name, c := range map[string]struct {
		template string
		events   []event
		want     api.Phase
	}{
		"its own policy":              {main("restartPolicy: OnFailure"), []event{exits("main", 1)}, api.Running},
		"a success under that policy": {main("restartPolicy: OnFailure"), []event{exits("main", 0)}, api.Succeeded},
		"its policy over the pod's": {main("restartPolicy: Never") + "podSpecPatch: 'restartPolicy: OnFailure'",
			[]event{exits("main", 1)}, api.Failed},
		"a listed code":             {main(rule("Restart", "In")), []event{exits("main", 42)}, api.Running},
		"another code":              {main(rule("Restart", "In")), []event{exits("main", 1)}, api.Failed},
		"a code that is not listed": {main(rule("Restart", "NotIn")), []event{exits("main", 1)}, api.Running},
		"another container's rule": {
			plain + "initContainers: [{name: i, " + rule("RestartAllContainers", "In") + "}]", []event{exits("i", 42), exits("main", 137)},
			api.Running,
		},
		"all are being restarted": {plain, []event{has(corev1.AllContainersRestarting, "True", ""), exits("main", 137)}, api.Running},
		"the pod has failed":      {main("restartPolicy: OnFailure"), []event{exits("main", 1), failed}, api.Failed},
	} {
		// Beside a container that runs on, a failure does not wait for the pod's phase.
		if got := assess(t, podAfter(t, c.template, append(c.events, runs("mesh"))...), nil).Phase; got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestKueuesCauseOfADeletionIsGiven(t *testing.T) {
	p := podAfter(t, plain, has("TerminationTarget", "True", "WorkloadEvictedDueToPreempted"), deleted(8, 30), kubeletSaw,
		exits("main", 143), failed)
	same(t, assess(t, p, nil).Message, "pod deleted: WorkloadEvictedDueToPreempted: why")
}
