package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// state is a moment in a workflow's life at which it is stopped.
type state struct {
	settings string
	// templates has "main" call "work" and then "next".
	templates []string
	// reach returns when the named workflow is in the state. It may return a function to call once it has been stopped.
	reach reach
	// runs is how often templates have run by then. They must not run again.
	runs rig.Runs
}

type reach func(ns *rig.Namespace, name string) (leave func())

// stopFrom stops one workflow in each way from a state, and checks what runs afterwards.
func stopFrom(ns *rig.Namespace, s state) {
	for _, way := range ways {
		ns.Submit(way.name, "onExit: handler, "+s.settings, append(slices.Clone(s.templates), rig.Shell("next", ""), rig.Shell("handler", ""))...)
	}
	for _, way := range ways {
		leave := s.reach(ns, way.name)
		ns.Do(way.name, client.Action{Verb: way.verb})
		if leave != nil {
			leave()
		}
	}
	for _, way := range ways {
		ns.Expect(way.name, api.Failed)
		ns.Await(way.name, "every pod's end", func(invariants.Workflow) bool {
			return !slices.ContainsFunc(remaining(ns, way.name), func(p invariants.Pod) bool {
				return p.Status.Phase != corev1.PodFailed && p.Status.Phase != corev1.PodSucceeded
			})
		})
		want := rig.Runs{"work": 0, "next": 0, "handler": 0}
		if way.exitHandlers {
			want["handler"] = 1
		}
		maps.Copy(want, s.runs)
		ns.ExpectRuns(way.name, want)
	}
}

func whenAlive(template string) reach {
	return func(ns *rig.Namespace, name string) func() { awaitAlive(ns, name, template); return nil }
}

func whenPod(what string, holds func(invariants.Pod) bool) reach {
	return func(ns *rig.Namespace, name string) func() { ns.AwaitPod(name, what, holds); return nil }
}

func whenNode(node string, phase api.Phase) reach {
	return func(ns *rig.Namespace, name string) func() { awaitPhase(ns, name, node, phase); return nil }
}

func isWork(p *corev1.Pod) bool { return strings.Contains(p.Name, "-work-") }

// whenCreating holds each workflow's first pod creation in a webhook until the workflow has been stopped.
func whenCreating(t *testing.T, ns *rig.Namespace) reach {
	var arrived sync.Map
	release := map[string]chan struct{}{}
	for _, way := range ways {
		release[way.name] = make(chan struct{})
	}
	ns.Webhook(func(a rig.Admission) rig.Verdict {
		arrived.Store(a.Workflow, true)
		select {
		case <-release[a.Workflow]:
		case <-t.Context().Done():
		}
		return rig.Verdict{}
	})
	return func(ns *rig.Namespace, name string) func() {
		ns.Await(name, "the first pod's creation", func(invariants.Workflow) bool { _, ok := arrived.Load(name); return ok })
		return func() { close(release[name]) }
	}
}

// whenGated refuses to let the gate off a pod of "work" until its workflow has finished.
func whenGated(_ *testing.T, ns *rig.Namespace) reach {
	var refused sync.Map
	ns.Webhook(func(a rig.Admission) rig.Verdict {
		if a.Old == nil || !isWork(a.Pod) || len(a.Pod.Spec.SchedulingGates) == len(a.Old.Spec.SchedulingGates) ||
			ns.Workflow(a.Workflow).Status.Phase.Finished() {
			return rig.Verdict{}
		}
		refused.Store(a.Workflow, true)
		return rig.Verdict{Refusal: "not now", Code: http.StatusServiceUnavailable}
	})
	return func(ns *rig.Namespace, name string) func() {
		ns.Await(name, "a try at the gate", func(invariants.Workflow) bool { _, ok := refused.Load(name); return ok })
		return nil
	}
}

// pulling returns a step whose image comes from a registry that never answers. The local
// node pulls nothing, so there the container waits for a Secret.
func pulling(t *testing.T) string {
	const longestPull = 20 * time.Second // A kubelet finishes a pull before it lets the pod go.
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-r.Context().Done():
		case <-time.After(longestPull):
		}
		http.NotFound(w, r)
	}))
	t.Cleanup(registry.Close)
	return fmt.Sprintf(`{name: work, container: {image: "%s/slow", command: [sleep, "1000"],
		env: [{name: KEY, valueFrom: {secretKeyRef: {name: absent, key: key}}}]}}`, registry.Listener.Addr())
}

func containerWaits(p invariants.Pod) bool {
	return slices.ContainsFunc(p.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Waiting != nil })
}

const longBackOff = `retryStrategy: {limit: 5, backoff: {duration: 1h}}`

func TestStopFromEveryState(t *testing.T) {
	t.Parallel()
	main, sleeps := steps("work, "+carryOn, "next"), rig.Shell("work", rig.Sleep)
	for name, s := range map[string]state{
		"unschedulable": {
			templates: []string{main, rig.Shell("work", rig.Sleep, "nodeSelector: {hardware: absent}")},
			reach:     whenPod("an ungated pod", ungated),
		},
		"running": {templates: []string{main, sleeps}, reach: whenAlive("work"), runs: rig.Runs{"work": 1}},
		"running with outputs": {
			templates: []string{main, rig.Shell("work", rig.Sleep, givesOut)}, reach: whenAlive("work"), runs: rig.Runs{"work": 1},
		},
		"ignoring SIGTERM": {
			templates: []string{main, stubborn("work", 2*time.Second)}, reach: whenAlive("work"), runs: rig.Runs{"work": 1},
		},
		"backing off": {
			templates: []string{main, rig.Shell("work", "exit 1", longBackOff)},
			reach:     whenNode("work(0)", api.Failed), runs: rig.Runs{"work": 1},
		},
		"at a suspend step": {templates: []string{main, "{name: work, suspend: {}}"}, reach: whenNode("work", api.Running)},
		"suspended": {settings: "suspend: true", templates: []string{main, sleeps}, reach: func(ns *rig.Namespace, name string) func() {
			ns.Await(name, "a phase", func(wf invariants.Workflow) bool { return wf.Status.Phase != "" })
			return nil
		}},
		"inside a hook": {
			templates: []string{
				steps(`work, hooks: {after: {template: hook, expression: '@.work.status == "Succeeded"'}}`, "next"),
				rig.Shell("work", ""), rig.Shell("hook", rig.Sleep),
			},
			reach: whenAlive("hook"), runs: rig.Runs{"work": 1, "hook": 1},
		},
	} {
		t.Run(name, func(t *testing.T) { stopFrom(sideBySide(t), s) })
	}
	for name, prepare := range map[string]func(*testing.T, *rig.Namespace) reach{"not yet started": whenCreating, "gated": whenGated} {
		t.Run(name, func(t *testing.T) {
			ns := sideBySide(t)
			stopFrom(ns, state{templates: []string{main, sleeps}, reach: prepare(t, ns)})
		})
	}
	t.Run("pulling", func(t *testing.T) {
		stopFrom(sideBySide(t), state{templates: []string{main, pulling(t)}, reach: whenPod("a waiting container", containerWaits)})
	})
}

func TestStopInsideAnExitHandler(t *testing.T) {
	t.Parallel()
	for name, place := range map[string]struct{ settings, call string }{
		"the workflow's": {"onExit: handler", "work"},
		"a step's":       {"", "work, hooks: {exit: {template: handler}}"},
	} {
		t.Run(name, func(t *testing.T) {
			ns := sideBySide(t)
			for _, way := range ways {
				ns.Submit(way.name, place.settings, steps(place.call), rig.Shell("work", "exit 1"),
					"{name: handler, steps: [[{name: first, template: first}], [{name: last, template: last}]]}",
					rig.Shell("first", rig.Block), rig.Shell("last", ""))
			}
			for _, way := range ways {
				awaitAlive(ns, way.name, "first")
				ns.Do(way.name, client.Action{Verb: way.verb})
			}
			// By the time that one handler has been killed, the others would have been too.
			awaitDead(ns, "terminate", "first")
			for _, way := range ways {
				want, lastRuns := api.Failed, 0
				if way.exitHandlers {
					want, lastRuns = api.Succeeded, 1
					ns.Signal(way.name, "first", "go")
				}
				if wf := ns.Expect(way.name, api.Failed); wf.Node("first").Phase != want {
					t.Errorf("want the handler's step %s in %s", want, ns.Describe(way.name))
				}
				ns.ExpectRuns(way.name, rig.Runs{"first": 1, "last": lastRuns})
			}
		})
	}
}

// retriedTask is a DAG whose task "work" has a retry strategy and takes its image from an input.
func retriedTask(script, strategy string) []string {
	work := strings.Replace(rig.Shell("work", script, takesIn, strategy), "busybox", `"{{inputs.parameters.in}}"`, 1)
	return []string{dag("work, "+carryOn+", "+passes("busybox"), "next"), work}
}

func TestStopOfARetriedTaskWithItsImageFromAnInput(t *testing.T) {
	t.Parallel()
	const always = "retryStrategy: {limit: 5, retryPolicy: Always}"
	sleeps := retriedTask(rig.Sleep, always)
	for name, s := range map[string]state{
		"first attempt": {templates: sleeps, reach: whenAlive("work"), runs: rig.Runs{"work": 1}},
		"backing off":   {templates: retriedTask("exit 1", longBackOff), reach: whenNode("work(0)", api.Failed), runs: rig.Runs{"work": 1}},
		"second attempt": {
			templates: retriedTask(rig.FailOnce+" || exit 1; "+rig.Sleep, always), reach: whenAlive("work"), runs: rig.Runs{"work": 2},
		},
	} {
		t.Run(name, func(t *testing.T) { stopFrom(sideBySide(t), s) })
	}
	for name, prepare := range map[string]func(*testing.T, *rig.Namespace) reach{"not yet started": whenCreating, "gated": whenGated} {
		t.Run(name, func(t *testing.T) {
			ns := sideBySide(t)
			stopFrom(ns, state{templates: sleeps, reach: prepare(t, ns)})
		})
	}
	t.Run("between those", func(t *testing.T) {
		ns := sideBySide(t)
		// It fails and is retried for ever, so some terminate meets each turn of that wheel.
		templates := append(retriedTask("exit 1", "retryStrategy: {retryPolicy: Always}"), rig.Shell("next", ""))
		for i := range 10 {
			name := ns.Submit(fmt.Sprint("after-", i), "", templates...)
			time.Sleep(time.Duration(i*i) * 15 * time.Millisecond)
			ns.Do(name, client.Action{Verb: client.Terminate})
			ns.Expect(name, api.Failed)
			ns.ExpectRuns(name, rig.Runs{"next": 0})
		}
	})
}
