package engine_test

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

const (
	startDelay = 100 * time.Millisecond
	shortRun   = 200 * time.Millisecond
	never      = -1
)

// behaviour is what a pod's containers do.
type behaviour struct {
	exitCode       int
	stdout, output string
	lasts          time.Duration
	// stuck, if set, is why the pod never starts.
	stuck string
}

// scripted reads a pod's behaviour from its variable DO: "ok", "fail", "exit N",
// "sleep SECONDS [N]", "serve" or "stuck". It prints its variable SAY, and writes it as "out".
func scripted(p *corev1.Pod) behaviour {
	b := behaviour{lasts: shortRun, stdout: variable(p, "SAY"), output: variable(p, "SAY")}
	words := append(strings.Fields(variable(p, "DO")), "", "", "")
	first, _ := strconv.Atoi(words[1])
	switch words[0] {
	case "fail":
		b.exitCode = 1
	case "exit":
		b.exitCode = first
	case "sleep":
		b.lasts = time.Duration(first) * time.Second
		b.exitCode, _ = strconv.Atoi(words[2])
	case "serve":
		b.lasts = never
	case "stuck":
		b.stuck = "ErrImagePull"
	}
	return b
}

func mainContainer(p *corev1.Pod) corev1.Container {
	return p.Spec.Containers[max(0, slices.IndexFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.Name == "main" }))]
}

func variable(p *corev1.Pod, name string) string {
	for _, v := range mainContainer(p).Env {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

// fakePod plays a kubelet's part for one pod.
type fakePod struct {
	behaviour
	nodeName    string
	exitHandler bool
	fact        engine.PodFact
	created     time.Time
	// stage counts the changes so far: started, then ended.
	stage int
}

func newFakePod(p *corev1.Pod, uid string, now time.Time, b behaviour) *fakePod {
	p = p.DeepCopy()
	p.UID, p.CreationTimestamp, p.Status.Phase = types.UID(uid), stored(now), corev1.PodPending
	return &fakePod{
		behaviour: b, fact: engine.PodFact{Pod: p}, created: now,
		nodeName: p.Annotations[api.AnnotationNodeName], exitHandler: p.Labels[api.LabelOnExit] == "true",
	}
}

func stored(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func (f *fakePod) nextChange() time.Time {
	switch {
	case f.stage == 0:
		return f.created.Add(startDelay)
	case f.stage == 1 && f.lasts != never && f.stuck == "":
		return f.created.Add(startDelay + f.lasts)
	}
	return time.Time{}
}

func (f *fakePod) advance(now time.Time) {
	for at := f.nextChange(); !at.IsZero() && !at.After(now); at = f.nextChange() {
		f.stage++
		began := stored(f.created.Add(startDelay))
		var state corev1.ContainerState
		phase := corev1.PodRunning
		switch {
		case f.stuck != "":
			phase, state.Waiting = corev1.PodPending, &corev1.ContainerStateWaiting{Reason: f.stuck, Message: "no such image"}
		case f.stage == 1:
			state.Running = &corev1.ContainerStateRunning{StartedAt: began}
		default:
			report := wire.Report{Result: &f.stdout, Parameters: map[string]string{"out": f.output}}
			phase = corev1.PodSucceeded
			state.Terminated = &corev1.ContainerStateTerminated{ExitCode: int32(f.exitCode), Reason: "Completed", StartedAt: began, FinishedAt: stored(at)}
			if f.exitCode != 0 {
				phase, state.Terminated.Reason = corev1.PodFailed, "Error"
			}
			if variable(f.fact.Pod, wire.EnvTask) != "" {
				state.Terminated.Message = f.frame(report)
			}
		}
		f.set(phase, state)
	}
}

// frame reports only what the pod's helper was told to collect.
func (f *fakePod) frame(report wire.Report) string {
	task, _ := wire.ParseTask(variable(f.fact.Pod, wire.EnvTask))
	collect := cmp.Or(task.Collect, &wire.Collection{})
	if !collect.Result {
		report.Result = nil
	}
	for _, p := range collect.Parameters {
		if p.Path == "" {
			report.Parameters[p.Name] = *p.Default
		}
	}
	return report.Frame()
}

func (f *fakePod) set(phase corev1.PodPhase, state corev1.ContainerState) {
	p := *f.fact.Pod
	serial, _, _ := strings.Cut(string(p.UID), "-")
	p.Spec.NodeName = "host-" + serial
	p.Status = corev1.PodStatus{Phase: phase, PodIP: "10.0.0." + serial}
	for _, c := range p.Spec.InitContainers {
		done := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}}
		p.Status.InitContainerStatuses = append(p.Status.InitContainerStatuses, corev1.ContainerStatus{Name: c.Name, State: done})
	}
	for _, c := range p.Spec.Containers {
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{Name: c.Name, State: state, Ready: state.Running != nil})
	}
	f.fact.Pod = &p
}

// evict fails the pod before it has started.
func (f *fakePod) evict() {
	p := *f.fact.Pod
	p.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: "low on memory"}
	f.fact.Pod, f.stage = &p, 2
}

// lose replaces the pod with what is known of its loss.
func (f *fakePod) lose(fact engine.PodFact) { f.fact, f.stage = fact, 2 }
