package pod

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// The exit codes of a process that a signal ended.
const (
	exitKilled     = 128 + 9
	exitTerminated = 128 + 15
)

func (p observed) state(name string) corev1.ContainerState {
	for _, c := range p.Status.ContainerStatuses {
		if c.Name == name {
			return c.State
		}
	}
	return corev1.ContainerState{}
}

// exit returns how a container ended, or nil if it has not, or will be restarted.
func (p observed) exit(name string) *corev1.ContainerStateTerminated {
	t := p.state(name).Terminated
	if t != nil && !p.terminal() && p.restarts(name, t) {
		return nil
	}
	return t
}

func (p observed) hasNotExited(name string) bool { return p.exit(name) == nil }

// statuses returns those of the init containers, and then those of the others.
func (p observed) statuses() []corev1.ContainerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

// ownExited reports whether all of the step's own containers have exited.
func (v *view) ownExited() bool {
	return !slices.ContainsFunc(v.own(), v.hasNotExited)
}

// anyExited is a quick test that needs no layout. It is for what is asked of every unfinished pod in every reconcile.
func anyExited(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Terminated != nil })
}

// failedInit returns the init container that kept the step from starting, or nil.
func (p observed) failedInit() *corev1.ContainerStatus {
	for i, c := range p.Status.InitContainerStatuses {
		if declared := find(p.Spec.InitContainers, c.Name); declared != nil && isNativeSidecar(*declared) {
			continue
		}
		if t := c.State.Terminated; t != nil && t.ExitCode != 0 && p.terminal() {
			return &p.Status.InitContainerStatuses[i]
		}
	}
	return nil
}

// workEnded returns when the step's result was decided: by the first failure of an init or main container, or else by
// the exit of the last main container. The time is zero if the kubelet lost the container and made up its exit.
func (v *view) workEnded() (at time.Time, ended bool) {
	if c := v.failedInit(); c != nil {
		return c.State.Terminated.FinishedAt.Time, true
	}
	var failures []time.Time
	ended = true
	for _, name := range v.mains() {
		switch t := v.exit(name); {
		case t == nil:
			ended = false
		case t.ExitCode != 0:
			failures = append(failures, t.FinishedAt.Time)
		case t.FinishedAt.After(at):
			at = t.FinishedAt.Time
		}
	}
	if len(failures) > 0 {
		return slices.MinFunc(failures, time.Time.Compare), true
	}
	return at, ended
}

// judgeExits returns the phase and message that the exit codes give. As in Argo, init containers count first, then the
// main ones, then the rest.
func (v *view) judgeExits() (api.Phase, string) {
	if c := v.failedInit(); c != nil {
		phase, t := api.Failed, c.State.Terminated
		if c.Name == initName || signalled(t) {
			phase = api.Error
		}
		return phase, v.exitMessage(c.Name, t)
	}
	if name := v.failedMain(); name != "" {
		return api.Failed, v.exitMessage(name, v.exit(name))
	}
	for _, name := range v.mains() {
		switch state := v.state(name); {
		case state.Waiting != nil:
			return api.Error, fmt.Sprintf("Pod failed before %s container starts due to %s: %s",
				name, state.Waiting.Reason, state.Waiting.Message)
		case state.Terminated == nil && v.Status.Phase == corev1.PodFailed:
			return api.Failed, explain("pod failed: "+name+" container did not complete successfully", v.Status.Reason)
		}
	}
	if v.Reporter == waitName {
		if t := v.exit(waitName); t == nil {
			return api.Error, "the wait container did not report the step's outputs"
		} else if t.ExitCode != 0 {
			return api.Error, v.exitMessage(waitName, t)
		}
	}
	for _, c := range v.Status.ContainerStatuses {
		if t := v.exit(c.Name); t != nil && t.ExitCode != 0 && !signalled(t) {
			return api.Failed, v.exitMessage(c.Name, t)
		}
	}
	if v.Daemon {
		return api.Failed, "the daemon exited, and must run until it is stopped"
	}
	return api.Succeeded, ""
}

// failedMain names the main container whose failure counts, or returns "". In a set, it prefers a member that failed by
// itself to those that were then stopped or never run.
func (v *view) failedMain() (name string) {
	for _, member := range v.mains() {
		switch t := v.exit(member); {
		case t == nil || t.ExitCode == 0:
		case t.Reason == "OOMKilled" || !signalled(t) && t.ExitCode != wire.ExitOwnFailure:
			return member
		case name == "" || t.FinishedAt.Before(&v.exit(name).FinishedAt):
			name = member
		}
	}
	return name
}

func signalled(t *corev1.ContainerStateTerminated) bool {
	return t.ExitCode == exitKilled || t.ExitCode == exitTerminated
}

func (v *view) exitMessage(name string, t *corev1.ContainerStateTerminated) string {
	return explain(exitSummary(name, t), v.ownMessage(name, t))
}

func exitSummary(name string, t *corev1.ContainerStateTerminated) string {
	return fmt.Sprintf("%s: %s (exit code %d)", name, t.Reason, t.ExitCode)
}

// ownMessage returns a container's termination message without the report that the helper put in it.
func (v *view) ownMessage(name string, t *corev1.ContainerStateTerminated) string {
	if name != v.Reporter {
		return t.Message
	}
	_, text, _ := wire.ParseFrame(t.Message)
	return text
}

// memberOutcomes returns the outcome of each member of a container set. Once the pod's node has finished, so has every
// member.
func (v *view) memberOutcomes(node Outcome) []ContainerOutcome {
	var members []ContainerOutcome
	for _, name := range v.Members {
		m := ContainerOutcome{Name: name, Phase: api.Pending, StartedAt: startOf(v.state(name))}
		t := v.exit(name)
		if t != nil {
			m.FinishedAt = t.FinishedAt.Time
		}
		deleted := v.DeletionTimestamp != nil && (t == nil || v.deletedBefore(m.FinishedAt))
		switch {
		case deleted && node.Phase.Finished():
			m.Phase, m.Message = api.Error, "container deleted"
		case t == nil && node.Phase == api.Succeeded, t != nil && !deleted && t.ExitCode == 0:
			m.Phase = api.Succeeded
		case t == nil && node.Phase.Finished():
			m.Phase, m.Message = api.Failed, "Pod Failed whilst container running"
		case t != nil && !deleted:
			m.Phase, m.Message = api.Failed, exitSummary(name, t)+": "+v.ownMessage(name, t)
			if t.ExitCode == wire.ExitOwnFailure {
				m.Phase = api.Error
			}
		case !m.StartedAt.IsZero():
			m.Phase = api.Running
		}
		if !m.Phase.Finished() {
			m.FinishedAt = time.Time{}
		} else if m.FinishedAt.IsZero() {
			m.FinishedAt = v.now
		}
		members = append(members, m)
	}
	return members
}

// Live reports whether a container of the pod runs or may yet run. Native
// sidecars do not count, because the kubelet ends them.
func Live(p *corev1.Pod) bool {
	v := observed{p}
	if v.terminal() || p.DeletionTimestamp != nil && p.Spec.NodeName == "" {
		return false
	}
	return len(p.Status.ContainerStatuses) == 0 ||
		slices.ContainsFunc(p.Spec.Containers, func(c corev1.Container) bool { return v.exit(c.Name) == nil })
}
