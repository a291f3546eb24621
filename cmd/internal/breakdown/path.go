package breakdown

import (
	"slices"
	"sort"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/timeline"
)

// The critical path has three kinds of part besides the stages of package timeline.
const (
	// Unknown is the time of a step of whose stages nothing is known.
	Unknown = "unknown"
	// Between is time in which no step was under way, and nothing is known to have waited.
	Between = "between"
	// Retry is the time of a failed workflow that a retry of it has left no trace of.
	Retry = "retry"
)

// Stages lists the names that a Segment can have, in the order in which they are shown.
var Stages = []string{
	timeline.Queued, timeline.Lock, timeline.Quota, timeline.Waiting, timeline.Scheduling, timeline.Pulling, timeline.Starting,
	timeline.Running, timeline.Suspended, timeline.Backoff, Retry, Unknown, Between,
}

// A Segment is a stage or a wait of one bar, or a part of one. Time between steps belongs to the bar that comes next.
type Segment struct {
	timeline.Stage
	Bar *Bar
}

// Took is the segment's length.
func (s Segment) Took() time.Duration { return s.End.Sub(s.Start) }

// Segments returns the bar's own stages and waits. A plain bar has one segment, which is Unknown.
func (b *Bar) Segments() []Segment {
	if b.plain() {
		name := Unknown
		if b.Type == api.TypeContainer && b.Phase != api.Pending && !b.Parent.runsFrom().IsZero() {
			name = timeline.Running
		}
		return []Segment{{timeline.Stage{Name: name, Start: b.Start, End: b.End}, b}}
	}
	segments := make([]Segment, 0, len(b.Stages)+len(b.Waits))
	for _, s := range slices.Concat(b.Stages, b.Waits) {
		segments = append(segments, Segment{s, b})
	}
	return segments
}

// A tracer lays the critical path, from the start of the run on.
type tracer struct {
	path    []Segment
	reached time.Time
}

func pathOf(root *Bar) []Segment {
	t := tracer{reached: root.Start}
	t.walk(root, nil)
	next := root
	for i := range slices.Backward(t.path) {
		if t.path[i].Name == Between {
			t.path[i].Bar = next
		}
		next = t.path[i].Bar
	}
	return t.path
}

// walk lays the path to the end of b. waiting holds those of the bars around b that have waits, outermost first.
func (t *tracer) walk(b *Bar, waiting []*Bar) {
	if b.Works() {
		for _, s := range b.Segments() {
			t.fill(earlier(s.Start, b.done), waiting)
			t.add(s, earlier(s.End, b.done))
		}
		return
	}
	if len(b.Waits) > 0 {
		waiting = append(waiting, b)
	}
	for _, inner := range b.Inner {
		if inner.Critical {
			t.fill(inner.Start, waiting)
			t.walk(inner, waiting)
		}
	}
	t.fill(b.End, waiting)
}

// fill lays the path through a time in which no step on it is under way. The time goes to the innermost bar that waited.
func (t *tracer) fill(to time.Time, waiting []*Bar) {
	if !to.After(t.reached) {
		return
	}
	if len(waiting) == 0 {
		t.add(Segment{Stage: timeline.Stage{Name: Between}}, to)
		return
	}
	b, outer := last(waiting), waiting[:len(waiting)-1]
	for _, wait := range b.waitsAfter(t.reached) {
		if !wait.Start.Before(to) {
			break
		}
		t.fill(wait.Start, outer)
		t.add(Segment{wait, b}, earlier(wait.End, to))
	}
	t.fill(to, outer)
}

// waitsAfter returns the bar's waits that end after a time.
func (b *Bar) waitsAfter(t time.Time) []timeline.Stage {
	return b.Waits[sort.Search(len(b.Waits), func(i int) bool { return b.Waits[i].End.After(t) }):]
}

// add extends the path with a segment. Rounded times can make neighbours overlap, and then the earlier one keeps the time.
func (t *tracer) add(s Segment, to time.Time) {
	if !to.After(t.reached) {
		return
	}
	s.Start, s.End, t.reached = t.reached, to, to
	if n := len(t.path) - 1; n >= 0 && t.path[n].Bar == s.Bar && t.path[n].Name == s.Name && t.path[n].Cause == s.Cause {
		t.path[n].End = to
		return
	}
	t.path = append(t.path, s)
}

// A Share is the time that the critical path spent in one stage.
type Share struct {
	Stage string
	Took  time.Duration
}

// Shares divides the whole run among the stages that its critical path has.
func (r *Run) Shares() (shares []Share) {
	took := map[string]time.Duration{}
	for _, s := range r.Path {
		took[s.Name] += s.Took()
	}
	for _, stage := range Stages {
		if took[stage] > 0 {
			shares = append(shares, Share{stage, took[stage]})
		}
	}
	return shares
}
