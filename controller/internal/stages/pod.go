package stages

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// A step is what is known of one node, or of the workflow itself.
type step struct {
	sequence
	// pod is the one that the stages follow. It is empty until one is seen.
	pod types.UID
	// explained says that the pod's status gives the cause of its wait.
	explained bool
	// listed is when the latest Events that it was given were listed, and startedUp when its pod's start was seen to be over.
	listed, startedUp time.Time
	// noPod is what the node last said of why it has no pod.
	noPod holdUp
	// podName is empty until it has been needed.
	podName string
	// entry is the last that was made of the step, if any.
	entry *entry
}

// A holdUp is a node's message, and the stage that it stands for. To work that out is slow, and a fan-out has many.
type holdUp struct {
	message, cause string
	kind           Kind
}

// progress says how far the last stage has come on a pod's way: 0 before it has a pod that may run, and 3 once that runs.
func (s sequence) progress() int {
	if len(s) == 0 {
		return 0
	}
	switch s[len(s)-1].Kind {
	case Scheduling:
		return 1
	case Pulling, Starting:
		return 2
	case Running:
		return 3
	}
	return 0
}

// follow brings the stages of a node that runs a pod up to date. p is nil if it has none. seen is zero for a reader,
// who comes too late to time anything.
func (s *step) follow(locks *lockCauses, n *api.Node, p *corev1.Pod, seen time.Time) {
	since := seen
	if len(s.sequence) == 0 {
		// If nothing is stored of a wait, it is likeliest to have begun with its node.
		since = place(n.StartedAt.Time, seen)
		s.enter(Queued, "", since)
	}
	switch {
	case n.AwaitsLock():
		s.enter(Lock, locks.of(n.Message), since)
	case n.AwaitsPod() || p == nil && n.Phase == api.Pending && s.progress() == 0:
		s.awaitPod(n.Message, since)
	case p != nil:
		s.followPod(n, p, seen)
	}
	if n.Phase.Finished() {
		s.end(place(n.FinishedAt.Time, seen))
	}
}

func (s *step) awaitPod(message string, since time.Time) {
	if s.noPod.kind == "" || s.noPod.message != message {
		cause := statustext.HoldUp(message)
		s.noPod = holdUp{message: message, cause: statustext.WithoutPodName(cause), kind: Queued}
		if statustext.SaysQuota(cause) {
			s.noPod.kind = Quota
		}
	}
	s.enter(s.noPod.kind, s.noPod.cause, since)
}

func (s *step) followPod(n *api.Node, p *corev1.Pod, seen time.Time) {
	if s.pod != "" && s.pod != p.UID && s.progress() > 0 {
		s.enter(Queued, "its pod was replaced", place(p.CreationTimestamp.Time, seen))
	}
	s.pod, s.explained = p.UID, false
	if s.progress() == 0 {
		if api.Gated(p) {
			// The commit that starts a pod comes while it is gated, and must store that the wait before it has ended.
			s.enter(Queued, gateRefusal(n), place(p.CreationTimestamp.Time, seen))
			return
		}
		s.enter(Scheduling, "", s.placeSoon(p.CreationTimestamp.Time, seen))
	}
	scheduled, started := condition(p, corev1.PodScheduled), startOf(p)
	if s.progress() == 1 {
		if scheduled.Status != corev1.ConditionTrue && p.Spec.NodeName == "" && started.IsZero() {
			if cause := whyUnscheduled(p, scheduled); cause != "" {
				s.enter(Scheduling, cause, seen)
			}
			return
		}
		s.enter(Starting, "", s.placeSoon(cmp.Or(scheduled.LastTransitionTime.Time, p.CreationTimestamp.Time), seen))
	}
	if s.progress() == 2 {
		s.seeStartUp(p, seen)
		if !started.IsZero() {
			s.enter(Running, "", place(started, seen))
		}
	}
}

// placeSoon is place for what mostly follows the last stage's start at once. If it was seen late, it is taken to have.
func (s sequence) placeSoon(stored, seen time.Time) time.Time {
	if seen.Sub(stored) > late && stored.Sub(s[len(s)-1].Start) < time.Second/4 {
		return stored
	}
	return place(stored, seen)
}

func gateRefusal(n *api.Node) string {
	if statustext.UngateRefused.Is(n.Message) {
		return n.Message
	}
	return ""
}

func whyUnscheduled(p *corev1.Pod, scheduled corev1.PodCondition) string {
	var gates []string
	for _, gate := range p.Spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	if gates != nil {
		return because(corev1.PodReasonSchedulingGated, "waiting for "+strings.Join(gates, ", "))
	}
	if scheduled.Reason == corev1.PodReasonSchedulingGated {
		return ""
	}
	return because(scheduled.Reason, scheduled.Message)
}

func condition(p *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// startOf returns when a pod began its step's own work, or zero. The wait container runs while main's image is pulled.
func startOf(p *corev1.Pod) (first time.Time) {
	for i := range p.Status.ContainerStatuses {
		c := &p.Status.ContainerStatuses[i]
		start, _ := runOf(c)
		switch {
		case c.Name == "main":
			return start
		case c.Name != "wait" && !start.IsZero() && (first.IsZero() || start.Before(first)):
			first = start
		}
	}
	return first
}

// runOf returns when a container started and ended. Each is zero until it has.
func runOf(c *corev1.ContainerStatus) (start, end time.Time) {
	if running := c.State.Running; running != nil {
		return running.StartedAt.Time, time.Time{}
	}
	// The kubelet gives a container that never started the start of Unix time.
	if t := c.State.Terminated; t != nil && t.StartedAt.Unix() > 0 {
		return t.StartedAt.Time, t.FinishedAt.Time
	}
	return time.Time{}, time.Time{}
}

// initializing is the reason of the time that an init container takes. That is work, and no wait.
const initializing = "PodInitializing"

// seeStartUp records what the status of a scheduled pod says about why it has not started.
func (s *step) seeStartUp(p *corev1.Pod, seen time.Time) {
	s.endSandboxWait(p, seen)
	for i := range p.Status.InitContainerStatuses {
		c := &p.Status.InitContainerStatuses[i]
		start, end := runOf(c)
		// A reader does not know the time, and takes an init container that runs to have lasted.
		lasted := cmp.Or(end, seen).Sub(start) > lasting || cmp.Or(end, seen).IsZero()
		if !start.IsZero() && lasted && !isSidecar(p, c.Name) {
			s.explainFrom(place(start, seen), Starting, because(initializing, "init container "+c.Name+" is running"))
			s.explained = s.explained || end.IsZero()
		}
	}
	for _, list := range [][]corev1.ContainerStatus{p.Status.InitContainerStatuses, p.Status.ContainerStatuses} {
		for i := range list {
			w := list[i].State.Waiting
			if w == nil || w.Reason == "" || w.Reason == "ContainerCreating" || w.Reason == initializing {
				continue
			}
			kind := Starting
			if strings.Contains(w.Reason, "Image") || w.Reason == "RegistryUnavailable" {
				kind = Pulling
			}
			s.enter(kind, because(w.Reason, w.Message), seen)
			s.explained = true
			return
		}
	}
}

func isSidecar(p *corev1.Pod, name string) bool {
	return slices.ContainsFunc(p.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == name && c.RestartPolicy != nil })
}
