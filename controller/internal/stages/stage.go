package stages

import (
	"slices"
	"strings"
	"time"
)

// A Kind is the sort of thing that time is spent on. Users see these values.
type Kind string

// The kinds of stage.
const (
	// Queued is a wait for the controller, for room under a limit on parallelism, or for a request to succeed.
	Queued     Kind = "queued"
	Lock       Kind = "lock"
	Quota      Kind = "quota"
	Scheduling Kind = "scheduling"
	Pulling    Kind = "pulling"
	// Starting is the rest of the time between scheduling and running: volumes, the network and init containers.
	Starting  Kind = "starting"
	Running   Kind = "running"
	Suspended Kind = "suspended"
	Backoff   Kind = "backoff"
)

// A Stage is a stretch of one node's time.
type Stage struct {
	Kind Kind
	// Cause is what held the stage up, if anything said so.
	Cause string
	// End is zero while the stage lasts.
	Start, End time.Time
}

const (
	// lasting is how long a wait must take for its cause to be worth keeping.
	lasting = time.Second
	// late is how long after a stored time the sight of it no longer tells when in its second it was.
	late = 2 * time.Second
	// maxStages bounds what is kept of one node, such as a retry that goes on for ever.
	maxStages = 12
	// maxCause is in bytes.
	maxCause = 400
)

// Outwardly returns the stage's kind to one who asks whether the step waits: an init container at work counts as Running.
func (s Stage) Outwardly() Kind {
	if s.Kind == Starting && reason(s.Cause) == initializing {
		return Running
	}
	return s.Kind
}

// IsFault reports whether the cause is a kubelet's word that it cannot start the pod.
func (s Stage) IsFault() bool {
	return s.startingUp() && s.Cause != "" && reason(s.Cause) != initializing && reason(s.Cause) != "Pulling"
}

func (s Stage) open() bool { return s.End.IsZero() }

// brief reports whether the stage has ended, and did not last.
func (s Stage) brief() bool { return !s.open() && s.End.Sub(s.Start) < lasting }

// reason returns the part of a cause that stays the same while its details change.
func reason(cause string) string {
	if end := strings.IndexAny(cause, ":,"); end >= 0 {
		return cause[:end]
	}
	return cause
}

// because makes a cause of Kubernetes' reason and message.
func because(reason, message string) string { return strings.Trim(reason+": "+message, ": ") }

// oneLine returns a cause in the form in which it is kept.
func oneLine(cause string) string {
	if len(cause) > maxCause {
		// Errors are wrapped from the outside in, so their end tells as much as their start.
		cause = cause[:maxCause/2] + "…" + cause[len(cause)-maxCause/2+len("…"):]
	}
	return strings.ReplaceAll(strings.ToValidUTF8(cause, ""), "\n", " ")
}

// A sequence is the stages of one node, in order. Only the last may be open.
type sequence []Stage

func (s sequence) open() bool { return len(s) > 0 && s[len(s)-1].open() }

// enter makes a stage the open one.
func (s *sequence) enter(kind Kind, cause string, at time.Time) {
	if s.open() {
		s.split(len(*s)-1, kind, cause, at)
		return
	}
	if n := len(*s); n > 0 {
		at = later(at, (*s)[n-1].End)
	}
	*s = append(*s, Stage{Kind: kind, Cause: oneLine(cause), Start: at})
	s.trim()
}

// split says what stage i was spent on from a given time. A stage that only learns its cause stays whole.
func (s *sequence) split(i int, kind Kind, cause string, at time.Time) {
	stage, cause := &(*s)[i], oneLine(cause)
	at = later(at, stage.Start)
	switch {
	case stage.Kind == Pulling && kind == Pulling:
		if pullRank(cause) > pullRank(stage.Cause) {
			stage.Cause = cause
		}
	case stage.Kind == kind && (stage.Cause == "" || reason(stage.Cause) == reason(cause)):
		if !strings.HasPrefix(stage.Cause, cause) {
			stage.Cause = cause
		}
	case at.Equal(stage.Start):
		stage.Kind, stage.Cause = kind, cause
	default:
		rest := Stage{Kind: kind, Cause: cause, Start: at, End: stage.End}
		stage.End = at
		*s = slices.Insert(*s, i+1, rest)
		s.trim()
	}
}

// pullRank orders what is said of a pull by how much it tells. The kubelet alternates between the error and its back-off.
func pullRank(cause string) int {
	switch reason(cause) {
	case "":
		return 0
	case "Pulling":
		return 1
	case "BackOff", "ImagePullBackOff":
		return 2
	}
	return 3
}

// end closes the open stage, if there is one.
func (s sequence) end(at time.Time) {
	if s.open() {
		last := &s[len(s)-1]
		last.End = later(at, last.Start)
	}
}

// trim gives up the shortest stage between the first and the last, if there are too many.
func (s *sequence) trim() {
	stages, shortest := *s, 1
	if len(stages) <= maxStages {
		return
	}
	for i := 2; i < len(stages)-1; i++ {
		if stages[i].End.Sub(stages[i].Start) < stages[shortest].End.Sub(stages[shortest].Start) {
			shortest = i
		}
	}
	if before := &stages[shortest-1]; before.End.Equal(stages[shortest].Start) {
		before.End = stages[shortest].End
	}
	*s = slices.Delete(stages, shortest, shortest+1)
}

// place returns the likeliest moment within a stored second, given when it was seen. seen is zero if it was not.
func place(stored, seen time.Time) time.Time {
	switch {
	case stored.IsZero():
		return seen
	case seen.Sub(stored) > late:
		return stored.Add(time.Second / 2)
	case seen.Sub(stored) >= time.Second:
		return stored.Add(time.Second - tick)
	}
	return later(stored, seen)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
