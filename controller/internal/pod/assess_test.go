package pod

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// An event changes a pod as the cluster would. Times are seconds after the pod's start; the tests look at second 20.
type event func(*corev1.Pod)

func at(second int) metav1.Time {
	return metav1.NewTime(epoch.Add(time.Duration(second) * time.Second))
}

func phase(to corev1.PodPhase) event { return func(p *corev1.Pod) { p.Status.Phase = to } }

var succeeded, failed = phase(corev1.PodSucceeded), phase(corev1.PodFailed)

func failedFor(reason, message string) event {
	return func(p *corev1.Pod) {
		p.Status.Phase, p.Status.Reason, p.Status.Message = corev1.PodFailed, reason, message
	}
}

func inState(name string, s corev1.ContainerState) event {
	return func(p *corev1.Pod) {
		list := &p.Status.ContainerStatuses
		if find(p.Spec.InitContainers, name) != nil {
			list = &p.Status.InitContainerStatuses
		}
		*list = append(*list, corev1.ContainerStatus{Name: name, State: s, Ready: s.Running != nil})
	}
}

func runs(name string) event {
	return inState(name, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: at(0)}})
}

func waits(name, reason, message string) event {
	return inState(name, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}})
}

// exits at second 10.
func exits(name string, code int32, message ...string) event {
	t := &corev1.ContainerStateTerminated{ExitCode: code, Reason: "Error", Message: strings.Join(message, ""), StartedAt: at(0),
		FinishedAt: at(10)}
	return inState(name, corev1.ContainerState{Terminated: t})
}

func deleted(second int, grace int64) event {
	return func(p *corev1.Pod) {
		p.DeletionTimestamp, p.DeletionGracePeriodSeconds = new(at(second+int(grace))), &grace
		p.Generation++
	}
}

func toldToStop(p *corev1.Pod) {
	p.Spec.ActiveDeadlineSeconds = new(int64(1))
	p.Generation++
}

func kubeletSaw(p *corev1.Pod) { p.Status.ObservedGeneration = p.Generation }

func has(kind corev1.PodConditionType, status corev1.ConditionStatus, reason string) event {
	return func(p *corev1.Pod) {
		p.Status.Conditions = append(p.Status.Conditions,
			corev1.PodCondition{Type: kind, Status: status, Reason: reason, Message: "why", LastTransitionTime: at(8)})
	}
}

func disrupted(reason string) event {
	return has(corev1.DisruptionTarget, corev1.ConditionTrue, reason)
}

func podAfter(t *testing.T, template string, events ...event) *corev1.Pod {
	t.Helper()
	p := build(t, request(t, template, "")).Pod
	p.UID, p.Generation, p.CreationTimestamp, p.Spec.NodeName = "pod-uid", 2, at(0), "host"
	p.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "10.0.0.9", StartTime: new(at(0))}
	for _, e := range events {
		e(p)
	}
	return p
}

// assess also checks that trimming changes nothing.
func assess(t *testing.T, p *corev1.Pod, report *wire.Report) Outcome {
	t.Helper()
	o, trimmed := Assess(p, report, at(20).Time), p.DeepCopy()
	Trim(trimmed)
	same(t, Assess(trimmed, report, at(20).Time), o)
	same(t, Live(trimmed), Live(p))
	return o
}

func TestPhaseAndMessage(t *testing.T) {
	pending := phase(corev1.PodPending)
	const deadline, withInit = plain + "activeDeadlineSeconds: ", plain + "initContainers: [{name: i}]"
	for _, c := range []struct {
		name, template string
		events         []event
		want           string
	}{
		{"gated", plain, []event{pending, has(corev1.PodScheduled, "False", "SchedulingGated")}, "Pending"},
		{"unschedulable", plain, []event{pending, has(corev1.PodScheduled, "False", "Unschedulable")}, "Pending Unschedulable: why"},
		{"slow to start", plain, []event{pending, waits("main", "ContainerCreating", "")}, "Pending ContainerCreating"},
		{"just created", plain, []event{pending, waits("main", "ContainerCreating", ""),
			func(p *corev1.Pod) { p.CreationTimestamp = at(19) }}, "Pending until 24"},
		{"init image missing", withInit, []event{pending, waits("i", "ErrImagePull", "no"), waits("main", "PodInitializing", "")},
			"Pending ErrImagePull: no"},
		{"running", plain, []event{runs("main")}, "Running"},

		{"exit 0 is taken at once", plain, []event{exits("main", 0)}, "Succeeded"},
		{"a failure waits for the phase", plain, []event{exits("main", 1)}, "Running until 45"},
		{"failure", plain, []event{exits("main", 1, "disk full"), failed}, "Failed main: Error (exit code 1): disk full"},
		{"restarted by a patch", plain + "podSpecPatch: 'restartPolicy: OnFailure'", []event{exits("main", 1), runs("mesh")}, "Running"},
		{"no container status", plain, []event{succeeded}, "Succeeded"},
		{"never started", plain, []event{waits("main", "R", "m"), failed}, "Error Pod failed before main container starts due to R: m"},
		{"user's init fails", withInit, []event{exits("i", 2), waits("main", "PodInitializing", ""), failed},
			"Failed i: Error (exit code 2)"},
		{"our init fails", withOutput, []event{exits("init", 64), waits("main", "PodInitializing", ""), failed},
			"Error init: Error (exit code 64)"},
		{"daemon exits", plain + "daemon: true", []event{exits("main", 0), succeeded},
			"Failed the daemon exited, and must run until it is stopped"},

		{"injected sidecar is not awaited", plain, []event{exits("main", 0), runs("mesh")}, "Succeeded"},
		{"nor after a failure", plain, []event{exits("main", 1), runs("mesh")}, "Failed main: Error (exit code 1)"},
		{"declared sidecar is awaited", withHelper, []event{exits("main", 0), runs("db")}, "Running until 45"},
		{"but not for ever", withHelper + "podSpecPatch: 'terminationGracePeriodSeconds: 1'",
			[]event{pending, exits("main", 0), waits("db", "ErrImagePull", "")}, "Succeeded"},
		{"sidecar is stopped", withHelper, []event{exits("db", 143), exits("main", 0), failed}, "Succeeded"},
		{"sidecar fails", withHelper, []event{exits("db", 3), exits("main", 0), failed}, "Failed db: Error (exit code 3)"},
		{"the member that failed first", set, []event{exits("a", 143), exits("main", 2), failed}, "Failed main: Error (exit code 2)"},

		{"being deleted", plain, []event{runs("main"), deleted(8, 30)}, "Running pod is being deleted until 43"},
		{"host lost", plain, []event{runs("main"), disrupted("DeletionByTaintManager"), deleted(8, 5)},
			"Error pod deleted: DeletionByTaintManager: why"},
		{"host removed", plain, []event{runs("main"), disrupted("DeletionByPodGC"), failed}, "Error pod deleted: DeletionByPodGC: why"},
		{"deleted unscheduled", plain, []event{pending, deleted(20, 0), func(p *corev1.Pod) { p.Spec.NodeName = "" }}, "Error pod deleted"},
		{"deleted, exit 0", plain, []event{deleted(9, 30), exits("main", 0), succeeded}, "Error pod deleted"},
		{"deleted, exit 0, and the kubelet's deletion", plain, []event{deleted(12, 0), kubeletSaw, exits("main", 0), succeeded},
			"Error pod deleted"},
		{"preempted", plain, []event{disrupted("PreemptionByScheduler"), deleted(12, 0), exits("main", 143), failed},
			"Error pod deleted: PreemptionByScheduler: why"},
		{"finished, then deleted", plain, []event{exits("main", 0), succeeded, deleted(11, 0)}, "Succeeded"},
		{"finished, then deleted in the same second", plain, []event{exits("main", 0), succeeded, kubeletSaw, deleted(10, 0)}, "Succeeded"},
		{"deleted, exit 0, then told to stop", plain, []event{deleted(9, 30), kubeletSaw, exits("main", 0), succeeded, toldToStop},
			"Error pod deleted"},
		{"finished, then told to stop and deleted", plain, []event{exits("main", 0), succeeded, kubeletSaw, toldToStop, deleted(10, 0)},
			"Succeeded"},
		{"failed, then deleted", plain, []event{exits("main", 1), deleted(11, 30), kubeletSaw, failed}, "Failed main: Error (exit code 1)"},
		{"about to be evicted", plain, []event{exits("main", 0), disrupted("EvictionByEvictionAPI")}, "Running until 45"},
		{"eviction called off", plain, []event{exits("main", 0), disrupted("EvictionByEvictionAPI"), succeeded}, "Succeeded"},
		{"stopped by the kubelet, cause not yet given", plain,
			[]event{exits("main", 0), has(corev1.PodReadyToStartContainers, "False", "")}, "Running until 45"},
		{"evicted by the kubelet", plain, []event{exits("main", 137), failedFor("Evicted", "low on memory")}, "Failed low on memory"},
		{"evicted by the kubelet, exit 0", plain, []event{exits("main", 0), disrupted("TerminationByKubelet"), succeeded}, "Failed why"},
		{"exit 0 at the deadline", deadline + "10", []event{exits("main", 0)}, "Running until 45"},
		{"stopped at the deadline", deadline + "10", []event{exits("main", 0), failedFor("DeadlineExceeded", "too long")},
			"Failed too long"},
		{"finished before the deadline", deadline + "12",
			[]event{exits("main", 0), exits("mesh", 143), failedFor("DeadlineExceeded", "too long")}, "Succeeded"},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := assess(t, podAfter(t, c.template, c.events...), nil)
			got := strings.TrimSpace(string(o.Phase) + " " + o.Message)
			if !o.RecheckAt.IsZero() {
				got += fmt.Sprint(" until ", o.RecheckAt.Sub(epoch).Seconds())
			}
			same(t, got, c.want)
			same(t, o.FinishedAt.IsZero(), !o.Phase.Finished())
		})
	}
}

func TestOutputs(t *testing.T) {
	const template = plain + `outputs:
  parameters:
    - {name: read, globalName: g, valueFrom: {path: /r}}
    - {name: fallback, valueFrom: {path: /f, default: "d\n"}}
    - {name: fixed, value: f}`
	frame := (&wire.Report{Result: new(""), Parameters: map[string]string{"read": "r", "undeclared": "u"}}).Frame()
	o := assess(t, podAfter(t, template, exits("main", 3, frame, "mine"), failed), nil)
	same(t, o.Message, "main: Error (exit code 3): mine")
	same(t, o.Outputs, decode[api.Outputs](t, `
result: ""
exitCode: "3"
parameters:
  - {name: read, value: r, globalName: g, valueFrom: {path: /r}}
  - {name: fallback, value: d, valueFrom: {path: /f, default: "d\n"}}
  - {name: fixed, value: f}`))

	o = assess(t, podAfter(t, template, exits("main", 0, (&wire.Report{Error: "no file"}).Frame())), nil)
	same(t, []string{string(o.Phase), o.Message, *o.Outputs.ExitCode}, []string{"Error", "wait: Error (exit code 64): no file", "0"})
}

func TestOnlyThisPodsFinalTaskResultCounts(t *testing.T) {
	p := podAfter(t, withOutput, exits("main", 0), succeeded)
	values := map[string]string{"p": "v"}
	for _, report := range []*wire.Report{nil, {PodUID: "earlier", Final: true, Parameters: values}, {PodUID: "pod-uid"}} {
		if o := assess(t, p, report); o.Phase != api.Running || !o.NeedsReport {
			t.Errorf("%+v gives %+v", report, o)
		}
	}
	o := assess(t, p, &wire.Report{PodUID: "pod-uid", Final: true, Parameters: values})
	same(t, []string{string(o.Phase), string(*o.Outputs.Parameters[0].Value)}, []string{"Succeeded", "v"})
}

func TestLostReport(t *testing.T) {
	cut := podAfter(t, withOutput, exits("main", 0, (&wire.Report{Result: new("long")}).Frame()[:25]))
	if o := assess(t, cut, LostReport(cut)); o.Phase != api.Error || !strings.Contains(o.Message, "cut the report short") {
		t.Errorf("a cut frame gives %+v", o)
	}
	killed := podAfter(t, withOutput, exits("main", 137), failed)
	same(t, assess(t, killed, LostReport(killed)).Message, "main: Error (exit code 137)")
}

func TestProgress(t *testing.T) {
	p := podAfter(t, plain+"metadata: {annotations: {workflows.argoproj.io/progress: 0/9}}", runs("main"))
	same(t, assess(t, p, &wire.Report{PodUID: "pod-uid", Progress: "4/9"}).Progress, "4/9")
	same(t, assess(t, p, &wire.Report{PodUID: "earlier", Progress: "4/9"}).Progress, "0/9")
}

func TestDaemonIsReadyWhenEveryContainerIs(t *testing.T) {
	p := podAfter(t, plain+"daemon: true", runs("main"), runs("mesh"))
	o := assess(t, p, nil)
	same(t, []any{o.Ready, o.PodIP}, []any{true, "10.0.0.9"})
	p.Status.ContainerStatuses[1].Ready = false
	same(t, assess(t, p, nil).Ready, false)
}

func TestMembers(t *testing.T) {
	for want, events := range map[string][]event{
		"Succeeded |Pending |": {exits("a", 0), waits("main", "ErrImagePull", "")},
		"Running |Running |":   {runs("a"), runs("main")},
		"Failed a: Error (exit code 1): |Error main: Error (exit code 64): held|": {exits("a", 1), exits("main", 64, "held"), failed},
		"Succeeded |Error container deleted|":                                     {exits("a", 0), runs("main"), deleted(11, 1)},
		"Succeeded |Failed Pod Failed whilst container running|":                  {exits("a", 0), runs("main"), failedFor("Evicted", "m")},
	} {
		got := ""
		for _, m := range assess(t, podAfter(t, set, events...), nil).Containers {
			got += fmt.Sprintf("%s %s|", m.Phase, m.Message)
		}
		same(t, got, want)
	}
}

func TestRestartableOnlyIfTheStepNeverBegan(t *testing.T) {
	unknown := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "ContainerStatusUnknown", ExitCode: 137}}
	lost := func(p *corev1.Pod) { p.Status.ContainerStatuses[0].LastTerminationState = unknown }
	evicted := failedFor("Evicted", "m")
	same(t, assess(t, podAfter(t, plain, evicted), nil).Restartable, true)
	same(t, assess(t, podAfter(t, plain, inState("main", unknown), evicted), nil).Restartable, true)
	same(t, assess(t, podAfter(t, plain, inState("main", unknown), lost, evicted), nil).Restartable, false)
	same(t, assess(t, podAfter(t, plain, exits("main", 137), evicted), nil).Restartable, false)
	same(t, assess(t, podAfter(t, plain, failedFor("OutOfcpu", "m")), nil).Restartable, false)
}

func TestResourcesDuration(t *testing.T) {
	p := podAfter(t, "container: {resources: {requests: {cpu: 250m}, limits: {cpu: 4, example.com/gpu: 2}}}", exits("main", 0))
	same(t, assess(t, p, nil).ResourcesDuration, api.ResourcesDuration{"cpu": 2, "memory": 10, "example.com/gpu": 20})
	p.Status.ContainerStatuses[0].State.Terminated.StartedAt = metav1.Unix(0, 0)
	same(t, assess(t, p, nil).ResourcesDuration, api.ResourcesDuration{"cpu": 0, "memory": 0, "example.com/gpu": 0})
}

func TestLive(t *testing.T) {
	same(t, Live(podAfter(t, plain, phase(corev1.PodPending))), true)
	same(t, Live(podAfter(t, withHelper, exits("main", 0), runs("db"))), true)
	same(t, Live(podAfter(t, plain, exits("main", 0))), false)
	same(t, Live(podAfter(t, plain, runs("main"), failed)), false)
}
