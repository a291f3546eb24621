package timeline

import (
	"cmp"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// The names of the stages, in their order.
const (
	Waiting    = "waiting"
	Scheduling = "scheduling"
	Starting   = "starting"
	Running    = "running"
)

// A Span is the time that a node took.
type Span struct {
	Start, End time.Time
	// Stages follow one another without a gap. Only a node that does work of its own has any.
	Stages []Stage
	// Waits are the times that a node which contains others was seen to wait, for a lock or between attempts.
	Waits []Stage
}

// A Stage is one part of a Span.
type Stage struct {
	Name string
	// Cause is what held the stage up, if anything said so.
	Cause      string
	Start, End time.Time
}

// A Recorder remembers what has been seen of one workflow's nodes. The zero value is ready to use.
type Recorder struct {
	nodes map[string]*record
}

type record struct {
	// began and ended are when the node was seen to do so, or zero.
	began, ended time.Time
	// heldBy is why the node had no pod.
	heldBy string
	pod    podRecord
	// The last of waits may have no end yet.
	waits []Stage
}

// maxWaits bounds what is kept of a retry that goes on for ever.
const maxWaits = 100

func (r *Recorder) record(nodeID string) *record {
	if r.nodes[nodeID] == nil {
		if r.nodes == nil {
			r.nodes = map[string]*record{}
		}
		r.nodes[nodeID] = &record{}
	}
	return r.nodes[nodeID]
}

// SeeNode records a change of a node, at the time when it happens. before is nil if the node is new.
func (r *Recorder) SeeNode(before, after *api.Node, now time.Time) {
	if before != nil && before.Phase.Finished() {
		return
	}
	rec := r.record(after.ID)
	if before == nil || before.StartedAt.IsZero() {
		rec.began = now
	}
	if after.Phase.Finished() {
		rec.ended = now
	} else if cause := statustext.HoldUp(after.Message); cause != "" && after.AwaitsPod() {
		rec.heldBy = cause
	}
	if after.Type == api.TypeRetry || after.Type == api.TypeSteps || after.Type == api.TypeDAG {
		rec.seeWait(after, now.Round(0))
	}
}

// seeWait notes when a Retry, Steps or DAG node begins to wait, and when it stops.
func (rec *record) seeWait(n *api.Node, now time.Time) {
	waits, last := !n.Phase.Finished() && statustext.ShowsWait(n.Message), len(rec.waits)-1
	switch waited := last >= 0 && rec.waits[last].End.IsZero(); {
	case waited && !waits:
		rec.waits[last].End = now
	case waits && !waited && !now.IsZero() && len(rec.waits) < maxWaits:
		rec.waits = append(rec.waits, Stage{Name: Waiting, Cause: n.Message, Start: now})
	}
}

// Forget frees what is kept for a node.
func (r *Recorder) Forget(nodeID string) { delete(r.nodes, nodeID) }

// Span returns the time that a node took, or has taken until now.
func (r *Recorder) Span(n *api.Node, now time.Time) Span {
	var rec record
	if known := r.nodes[n.ID]; known != nil {
		rec = *known
	}
	// A step ends with its containers, and not when the controller learns of it.
	if rec.pod.finishedAt.Equal(n.FinishedAt.Time) && !rec.pod.ended.IsZero() {
		rec.ended = earlier(rec.pod.ended, cmp.Or(rec.ended, now))
	}
	span := Between(n.StartedAt.Time, rec.began, n.FinishedAt.Time, rec.ended, now)
	for _, wait := range rec.waits {
		wait.End = cmp.Or(wait.End, span.End)
		span.Waits = append(span.Waits, wait)
	}
	switch {
	case n.Type == api.TypeSuspend:
		span.divide(Stage{Name: Waiting, Cause: "the step is suspended"})
	case !n.Type.RunsPod():
	case rec.pod.uid != "":
		span.divide(rec.pod.stages(rec.heldBy)...)
	case rec.heldBy != "" && n.HostNodeName == "":
		span.divide(Stage{Name: Waiting, Cause: rec.heldBy})
	}
	return span
}

// Between returns the span between two stored times, given when each was seen, if it was.
// Without a stored end it lasts until now.
func Between(start, sawStart, end, sawEnd, now time.Time) Span {
	span := Span{Start: within(start, sawStart), End: within(end, sawEnd)}
	if end.IsZero() {
		span.End = now
	} else if sawEnd.IsZero() {
		span.End = within(end, now)
	}
	if start.IsZero() {
		span.Start = span.End
	}
	span.End = later(span.Start, span.End)
	return span
}

// divide sets the span's stages. Only their starts are known, so each ends where the next one starts.
func (s *Span) divide(stages ...Stage) {
	end := s.End
	for i := len(stages) - 1; i >= 0; i-- {
		stages[i].Start, stages[i].End = earlier(later(stages[i].Start, s.Start), end), end
		end = stages[i].Start
	}
	s.Stages = stages
}

// within returns the moment of a stored second that is nearest to when it was seen.
func within(stored, seen time.Time) time.Time {
	return earlier(later(seen.Round(0), stored), stored.Add(time.Second-time.Millisecond))
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
