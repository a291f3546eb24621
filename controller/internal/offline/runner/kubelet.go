package runner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/times"
)

// The exit codes of a process that a signal ended.
const (
	exitKilled     = 137
	exitTerminated = 143
)

// A virtualPod plays the kubelet's part for one pod.
type virtualPod struct {
	*Step
	Behaviour
	uid types.UID
	// spans say when each main container runs.
	spans map[string]span
	// startAt and endAt are zero if the pod never starts, or never ends. deadline is zero if it has none.
	startAt, endAt, deadline time.Time

	// fact is what the engine is shown, and changesAt is when that next changes, or zero.
	fact      engine.PodFact
	changesAt time.Time
}

// A span is when a container runs, and how it ends. The end is zero if it runs until it is stopped.
type span struct {
	start, end time.Time
	exit       Exit
}

func newVirtualPod(step *Step, b Behaviour, serial int) *virtualPod {
	b.Host = cmp.Or(b.Host, fmt.Sprintf("node-%d", serial))
	b.IP = cmp.Or(b.IP, fmt.Sprintf("10.%d.%d.%d", byte(serial>>16), byte(serial>>8), byte(serial)))
	p := &virtualPod{Step: step, Behaviour: b, uid: types.UID(fmt.Sprint("pod-", serial))}
	start := step.CreatedAt.Add(b.Pending)
	// A deadline counts from when a kubelet takes the pod, which comes before its images are pulled.
	if seconds := step.Pod.Spec.ActiveDeadlineSeconds; seconds != nil && b.Fault != Unschedulable && !b.Recorded {
		p.deadline = start.Add(time.Duration(min(*seconds, maxDeadlineSeconds))*time.Second + kubeletLag)
	}
	if b.Fault != Unschedulable && b.Fault != ImagePullBackOff {
		p.startAt = start
		p.schedule()
	}
	p.update(step.CreatedAt)
	return p
}

// kubeletLag lets a workflow's deadline come before that of its pod, as it does on a cluster.
const kubeletLag = time.Millisecond

// maxDeadlineSeconds is the most that an API server accepts.
const maxDeadlineSeconds = 1<<31 - 1

// failedInit names the first init container that is to fail, or is "".
func (p *virtualPod) failedInit() string {
	for _, c := range p.Pod.Spec.InitContainers {
		if p.Containers[c.Name].Code != 0 {
			return c.Name
		}
	}
	return ""
}

// schedule works out when each main container runs. In a container set, each waits for its dependencies, and the first
// failure stops the rest.
func (p *virtualPod) schedule() {
	if p.failedInit() != "" {
		p.endAt = p.after(p.startAt)
		return
	}
	p.spans = map[string]span{}
	var failedAt time.Time
	for _, name := range p.Mains {
		if s := p.spanOf(name); s.exit.Code != 0 {
			failedAt = times.Earliest(failedAt, s.end)
		}
	}
	for name, s := range p.spans {
		if !p.Recorded && !failedAt.IsZero() && s.end.After(failedAt) {
			s.end, s.exit = failedAt, Exit{Code: exitTerminated}
			if !s.start.Before(failedAt) {
				s.start, s.exit = failedAt, Exit{Code: wire.ExitOwnFailure}
			}
			p.spans[name] = s
		}
		if s.end.After(p.endAt) {
			p.endAt = s.end
		}
	}
}

func (p *virtualPod) after(start time.Time) time.Time {
	if p.Duration == Forever {
		return time.Time{}
	}
	return start.Add(p.Duration)
}

func (p *virtualPod) spanOf(name string) span {
	if s, known := p.spans[name]; known {
		return s
	}
	s := span{start: p.startAt, exit: p.exitOf(name)}
	if len(p.Mains) > 1 && !p.Recorded {
		p.spans[name] = s // It ends the search, should the dependencies form a cycle.
		for _, dependency := range p.taskOf(name).After {
			if end := p.spanOf(dependency).end; end.After(s.start) {
				s.start = end
			}
		}
	}
	s.end = p.after(s.start)
	p.spans[name] = s
	return s
}

func (p *virtualPod) taskOf(name string) (task wire.Task) {
	for _, c := range p.Pod.Spec.Containers {
		if i := slices.IndexFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == wire.EnvTask }); c.Name == name && i >= 0 {
			task, _ = wire.ParseTask(c.Env[i].Value) // One that was too large for a variable counts as having no dependencies.
		}
	}
	return task
}

func (p *virtualPod) exitOf(name string) Exit {
	if exit, given := p.Containers[name]; given || name != p.Lead {
		return exit
	}
	switch {
	case p.Fault == OOMKilled:
		return Exit{Code: exitKilled, Reason: string(OOMKilled)}
	case p.Fault == Evicted && !p.Recorded:
		return Exit{Code: exitKilled}
	case p.Call != "":
		// The message goes into the helper's report.
		return Exit{Code: p.Code, Reason: p.Reason}
	}
	return p.Exit
}

// update brings the pod's status up to a time.
func (p *virtualPod) update(now time.Time) {
	reached := func(t time.Time) bool { return !t.IsZero() && !t.After(now) }
	switch {
	case reached(p.endAt) && (p.deadline.IsZero() || !p.endAt.After(p.deadline)):
		p.end(now, p.outcome())
	case reached(p.deadline):
		p.end(now, corev1.PodStatus{
			Phase: corev1.PodFailed, Reason: "DeadlineExceeded", Message: "Pod was active on the node longer than the specified deadline",
		})
	case reached(p.startAt):
		p.StartedAt, p.changesAt = p.startAt, times.Earliest(p.endAt, p.deadline)
		for _, s := range p.spans {
			if s.end.After(now) {
				p.changesAt = times.Earliest(p.changesAt, s.end)
			}
		}
		p.show(now, corev1.PodStatus{Phase: corev1.PodRunning, PodIP: p.IP})
	default:
		p.changesAt = times.Earliest(p.startAt, p.deadline)
		p.show(now, corev1.PodStatus{Phase: corev1.PodPending})
	}
}

// outcome returns the status of a pod that has come to the end of its Duration.
func (p *virtualPod) outcome() corev1.PodStatus {
	if p.Fault == Evicted {
		return corev1.PodStatus{Phase: corev1.PodFailed, Reason: string(Evicted), Message: cmp.Or(p.Message, "The node was low on resource: memory.")}
	}
	failed := p.failedInit() != ""
	for _, c := range p.Pod.Spec.Containers {
		failed = failed || p.exitOf(c.Name).Code != 0
	}
	if failed {
		return corev1.PodStatus{Phase: corev1.PodFailed}
	}
	return corev1.PodStatus{Phase: corev1.PodSucceeded}
}

// stop ends the pod as a replica does one whose node no longer needs it.
func (p *virtualPod) stop(now time.Time) {
	if p.EndedAt.IsZero() {
		p.end(now, corev1.PodStatus{Phase: corev1.PodFailed})
	}
}

func (p *virtualPod) end(now time.Time, status corev1.PodStatus) {
	p.EndedAt, p.changesAt = now, time.Time{}
	if !p.startAt.After(now) {
		p.StartedAt = p.startAt
	}
	ranToEnd := now.Equal(p.endAt)
	if ranToEnd && p.Fault == Deleted && (p.NoExit || !p.Recorded) {
		p.fact = engine.PodFact{Gone: true, Cause: cmp.Or(p.Message, statustext.PodDeletedPlainly.Message())}
		return
	}
	p.show(now, status)
	if ranToEnd && p.Fault == Deleted {
		p.fact.Pod.DeletionTimestamp = new(stored(now))
	}
	p.fact.Report = p.report(ranToEnd)
}

// show completes a status with the containers' states, and gives the engine a pod that has it.
func (p *virtualPod) show(now time.Time, status corev1.PodStatus) {
	shown := *p.Pod
	shown.UID, shown.CreationTimestamp = p.uid, stored(p.CreatedAt)
	defer func() { shown.Status, p.fact.Pod = status, &shown }()
	if p.Fault == Unschedulable {
		status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: string(Unschedulable),
			Message: cmp.Or(p.Message, "0/1 nodes are available."),
		}}
		return
	}
	shown.Spec.NodeName, status.StartTime = p.Host, new(stored(p.CreatedAt.Add(p.Pending)))
	failedInit, blocked := p.failedInit(), p.StartedAt.IsZero() || p.NoExit && !p.EndedAt.IsZero()
	for _, c := range p.Pod.Spec.InitContainers {
		s := span{start: p.startAt, end: p.startAt, exit: p.Containers[c.Name]}
		if c.Name == failedInit {
			s.end = p.endAt
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, p.statusOf(c, s, blocked, now))
		blocked = blocked || c.Name == failedInit
	}
	for _, c := range p.Pod.Spec.Containers {
		s, isMain := p.spans[c.Name]
		if !isMain {
			s = span{start: p.startAt, end: cmp.Or(p.EndedAt, p.endAt), exit: p.Containers[c.Name]}
		}
		status.ContainerStatuses = append(status.ContainerStatuses, p.statusOf(c, s, blocked, now))
	}
	if failedInit != "" && status.Phase == corev1.PodRunning {
		status.Phase = corev1.PodPending
	}
}

func (p *virtualPod) statusOf(c corev1.Container, s span, waiting bool, now time.Time) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: c.Name}
	if over := !s.end.IsZero() && !s.end.After(now); !over && !p.EndedAt.IsZero() {
		s.end, s.exit = now, Exit{Code: exitTerminated}
	}
	switch {
	case waiting && p.Fault == ImagePullBackOff:
		message := cmp.Or(p.Message, fmt.Sprintf("Back-off pulling image %q", c.Image))
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: string(ImagePullBackOff), Message: message}
	case waiting:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "PodInitializing"}
	case s.end.IsZero() || s.end.After(now):
		status.Ready, status.State.Running = true, &corev1.ContainerStateRunning{StartedAt: stored(p.startAt)}
	default:
		reason := "Completed"
		if s.exit.Code != 0 {
			reason = "Error"
		}
		status.State.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: s.exit.Code, Reason: cmp.Or(s.exit.Reason, reason), Message: s.exit.Message,
			StartedAt: stored(p.startAt), FinishedAt: stored(s.end),
		}
	}
	return status
}

// stored returns a time as an API server would keep it.
func stored(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
