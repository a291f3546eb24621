package stages

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/statustext"
)

// slowStart is how long a scheduled pod may take to start before its Events are worth a request.
const slowStart = 3 * time.Second

// An EventList is the Events of a namespace's pods.
type EventList struct {
	// Began is when the list was asked of the API server. It is zero if there is none yet.
	Began time.Time
	// Of returns those of one pod.
	Of func(types.UID) []corev1.Event
}

// sandboxReasons are those of the Events with which a kubelet reports what keeps it from making a pod's sandbox.
var sandboxReasons = []string{"FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox", "NetworkNotReady"}

// NoPullSecret is the reason of a warning that matters only if a pull fails.
const NoPullSecret = "FailedToRetrieveImagePullSecret"

// Routine reports whether a kubelet sends such a warning about pods that are well, and repeats it all through their lives.
func Routine(e *corev1.Event) bool {
	return e.Reason == "MissingClusterDNS" || e.Reason == "DNSConfigForming" || e.Reason == NoPullSecret
}

// AboutStart reports whether a warning is of something that kept a pod from starting.
func AboutStart(e *corev1.Event) bool {
	return e.Reason == "Failed" || e.Reason == "FailedScheduling" || slices.Contains(sandboxReasons, e.Reason) || statustext.SaysPullFailed(e.Message)
}

// FirstSeen returns when the thing that an Event reports first happened.
func FirstSeen(e *corev1.Event) time.Time {
	return cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
}

// LastSeen returns when it last happened.
func LastSeen(e *corev1.Event) time.Time {
	if e.Series != nil {
		return e.Series.LastObservedTime.Time
	}
	return cmp.Or(e.LastTimestamp.Time, FirstSeen(e))
}

// startingUp reports whether a stage lies between a pod's scheduling and its running.
func (s Stage) startingUp() bool { return s.Kind == Starting || s.Kind == Pulling }

// explain gives the stages of a pod's start the causes that only its Events tell. It may be given the same ones again.
// p is nil if the pod is gone.
func (s *step) explain(p *corev1.Pod, events []corev1.Event) {
	events = slices.Clone(events)
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return FirstSeen(&a).Compare(FirstSeen(&b)) })
	for i := range events {
		e := &events[i]
		at, cause := FirstSeen(e).Truncate(time.Second).Add(time.Second/2), because(e.Reason, e.Message)
		switch {
		case e.Reason == "FailedScheduling":
			s.explainScheduling(cause)
		case e.Reason == "Pulling" || e.Type == corev1.EventTypeWarning && statustext.SaysPullFailed(e.Message):
			s.explainFrom(at, Pulling, cause)
		case e.Type == corev1.EventTypeWarning && AboutStart(e):
			s.explainFrom(at, Starting, cause)
		case e.Type == corev1.EventTypeWarning && !Routine(e):
			// Other warnings need not hold a pod up, so they explain only what nothing else does.
			if i := s.startUpAt(at); i >= 0 && s.sequence[i].Cause == "" {
				s.sequence[i].Cause = oneLine(cause)
			}
		}
	}
	if p != nil {
		s.endSandboxWait(p, time.Time{})
	}
}

func (s *step) explainScheduling(cause string) {
	if i := slices.IndexFunc(s.sequence, func(stage Stage) bool { return stage.Kind == Scheduling && stage.Cause == "" }); i >= 0 {
		s.sequence[i].Cause = oneLine(cause)
	}
}

// explainFrom says what a pod's start was held up by from a given time, which may be past.
func (s *step) explainFrom(at time.Time, kind Kind, cause string) {
	if i := s.startUpAt(at); i >= 0 {
		s.split(i, kind, cause, at)
	}
}

// startUpAt returns the stage of a pod's start that a time falls in, or that begins within a second of it. Else it is -1.
func (s sequence) startUpAt(at time.Time) int {
	return slices.IndexFunc(s, func(stage Stage) bool {
		return stage.startingUp() && stage.Start.Sub(at) < time.Second && (stage.open() || at.Before(stage.End))
	})
}

// endSandboxWait ends a wait for a volume or the network once the pod has its sandbox. No Event says so.
func (s *step) endSandboxWait(p *corev1.Pod, seen time.Time) {
	ready := condition(p, corev1.PodReadyToStartContainers)
	if ready.Status != corev1.ConditionTrue {
		return
	}
	at := place(ready.LastTransitionTime.Time, seen)
	if i := s.startUpAt(at); i >= 0 && slices.Contains(sandboxReasons, reason(s.sequence[i].Cause)) {
		s.split(i, Starting, "", at)
	}
}

// wantsEvents reports whether the Events of the step's pod are worth a look now, and when they next will be.
func (s *step) wantsEvents(now time.Time) (wanted bool, next time.Time) {
	last := s.sequence[len(s.sequence)-1]
	again := func(since time.Time) time.Time {
		return now.Add(min(max(now.Sub(since)/4, 2*time.Second), time.Minute))
	}
	if last.startingUp() && last.open() {
		s.startedUp = time.Time{}
		switch {
		case s.explained:
			return false, time.Time{}
		case now.Sub(last.Start) >= slowStart || !s.listed.IsZero():
			return true, again(last.Start)
		}
		return false, last.Start.Add(slowStart)
	}
	// The wait may have passed while the workflow had no owner, or between two lists. A list that began after it has its cause.
	unexplained := func(s Stage) bool { return s.startingUp() && s.Cause == "" && s.End.Sub(s.Start) >= slowStart }
	neverRan := last.startingUp() && last.Cause == "" && !last.brief()
	if s.pod == "" || !neverRan && !slices.ContainsFunc(s.sequence, unexplained) {
		return false, time.Time{}
	}
	if s.startedUp = cmp.Or(s.startedUp, now); !s.listed.Before(s.startedUp) {
		return false, time.Time{}
	}
	return true, again(s.startedUp)
}
