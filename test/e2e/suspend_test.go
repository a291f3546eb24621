package e2e

import (
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestSuspendStartsNothingUntilResume(t *testing.T) {
	ns := sideBySide(t)
	name := ns.Submit("paused", "", steps("work", "next"), rig.Shell("work", rig.Block), rig.Shell("next", ""))
	awaitAlive(ns, name, "work")
	ns.Do(name, client.Action{Verb: client.Suspend})
	ns.Signal(name, "work", "go")
	awaitPhase(ns, name, "work", api.Succeeded)
	time.Sleep(time.Second) // Time enough to go wrong.
	if ns.Workflow(name).Status.Phase != api.Running || len(ns.LatestPods(name)) != 1 {
		t.Errorf("it went on while suspended: %s", ns.Describe(name))
	}
	ns.Do(name, client.Action{Verb: client.Resume})
	ns.Expect(name, api.Succeeded)
	ns.ExpectRuns(name, rig.Runs{"work": 1, "next": 1})
}

func TestAnswersToASuspendStep(t *testing.T) {
	t.Parallel()
	const selector = "displayName=ask"
	for name, answer := range map[string]struct {
		actions []client.Action
		phase   api.Phase
		// value reaches the next step, and message stays on the suspend step.
		value, message string
	}{
		"resume":             {actions: []client.Action{{Verb: client.Resume}}, phase: api.Succeeded, value: "maybe"},
		"resume by selector": {actions: []client.Action{{Verb: client.Resume, Selector: selector}}, phase: api.Succeeded, value: "maybe"},
		"node set": {
			actions: []client.Action{{Verb: client.NodeSet, Selector: selector, Parameter: "answer=yes"}, {Verb: client.Resume}},
			phase:   api.Succeeded, value: "yes",
		},
		"stop by selector": {
			actions: []client.Action{{Verb: client.Stop, Selector: selector, Message: "not approved"}},
			phase:   api.Failed, message: "not approved",
		},
	} {
		t.Run(name, func(t *testing.T) {
			ns := sideBySide(t)
			for shape, chain := range chains {
				ns.Submit(shape, "", chain("ask", "next, "+passes("{{@.ask.outputs.parameters.answer}}")), rig.Shell("next", "", takesIn),
					"{name: ask, suspend: {}, outputs: {parameters: [{name: answer, valueFrom: {supplied: {}, default: maybe}}]}}")
				awaitPhase(ns, shape, "ask", api.Running)
				for _, action := range answer.actions {
					ns.Do(shape, action)
				}
				wf := ns.Expect(shape, answer.phase)
				if got := input(wf.Node("next")); got != answer.value {
					t.Errorf("the next step got %q, want %q", got, answer.value)
				}
				expectText(t, "the suspend step's message", wf.Node("ask").Message, answer.message)
			}
		})
	}
}
