package breakdown

import (
	"cmp"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/timeline"
)

const (
	// lasting is the shortest time that is worth a line.
	lasting = 900 * time.Millisecond
	// maxCauses is how many causes are listed for a run, or for one node.
	maxCauses = 6
	// maxFailures is how many failures are named above the rows.
	maxFailures = 3
)

// Noticeable reports whether a time with no known cause is worth a line. Exactly a second is what rounding makes of less.
func Noticeable(d time.Duration) bool { return d.Abs() >= lasting && d.Abs() != time.Second }

// HeldUp reports whether the segment is a lasting wait whose cause is known.
func (s Segment) HeldUp() bool { return s.Cause != "" && s.Took() >= lasting }

// A Wait stands for all the waits that have one stage and cause.
type Wait struct {
	// Segment is the longest of them.
	Segment
	Count int
	// OnPath is how much of the critical path they take up.
	OnPath time.Duration
}

type cause struct{ stage, text string }

// LongestWaits groups the run's waits by cause, and returns the few that matter most, and how many causes it left out.
// A cause matters by its longest wait, or by its time on the critical path if that is more.
func (r *Run) LongestWaits() (waits []Wait, more int) {
	segments := r.Root.Segments()
	for _, b := range r.Bars {
		segments = append(segments, b.Segments()...)
	}
	onPath := map[cause]time.Duration{}
	for _, s := range r.Path {
		onPath[cause{s.Name, s.Cause}] += s.Took()
	}
	waits = byCause(segments)
	for i, w := range waits {
		waits[i].OnPath = onPath[cause{w.Name, w.Cause}]
	}
	return longest(waits)
}

// Causes is LongestWaits for one bar's own waits, but only for those whose cause is known, and in the order of time.
func (b *Bar) Causes() (waits []Wait, more int) {
	waits, more = longest(slices.DeleteFunc(byCause(b.Segments()), func(w Wait) bool { return w.Cause == "" }))
	slices.SortFunc(waits, func(x, y Wait) int { return x.Start.Compare(y.Start) })
	return waits, more
}

func byCause(segments []Segment) (waits []Wait) {
	index := map[cause]int{}
	for _, s := range segments {
		if s.Name == timeline.Running || s.Name == Unknown || !s.HeldUp() && !Noticeable(s.Took()) {
			continue
		}
		i, known := index[cause{s.Name, s.Cause}]
		if !known {
			i, waits = len(waits), append(waits, Wait{Segment: s})
			index[cause{s.Name, s.Cause}] = i
		}
		if waits[i].Count++; s.Took() > waits[i].Took() {
			waits[i].Segment = s
		}
	}
	return waits
}

func longest(waits []Wait) (kept []Wait, more int) {
	slices.SortStableFunc(waits, func(a, b Wait) int { return cmp.Compare(max(b.Took(), b.OnPath), max(a.Took(), a.OnPath)) })
	return waits[:min(len(waits), maxCauses)], max(len(waits)-maxCauses, 0)
}

func (b *Bar) wasHeldUp() bool { return slices.ContainsFunc(b.Segments(), Segment.HeldUp) }

// Remark returns the node's message if it tells of a failure or a wait that nothing else in the timeline does.
func (b *Bar) Remark() string {
	switch {
	case b.Parent == nil:
	case b.failsItself():
		return b.Message
	case b.Phase.Unsuccessful() && b.Type == api.TypeRetry && b.Message != last(b.Inner).Message:
		return b.Message
	case !b.Phase.Finished() && !slices.ContainsFunc(b.Segments(), func(s Segment) bool { return s.Cause != "" && s.End.Equal(b.End) }):
		return b.Message
	}
	return ""
}

// Failures returns the failures that nothing made up for, as a retry does, the earliest first.
func (r *Run) Failures() (failures []*Bar) {
	excused := map[*Bar]bool{}
	for _, b := range r.Bars {
		excused[b] = excused[b.Parent] || b.Phase == api.Succeeded
		// A container's failure is that of its pod.
		if b.failsItself() && !excused[b] && b.Type != api.TypeContainer && (b.Parent.Type != api.TypeRetry || b == last(b.Parent.Inner)) {
			failures = append(failures, b)
		}
	}
	slices.SortStableFunc(failures, compareEnds)
	return failures
}

// FirstFailures returns the first few of Failures, and how many it left out.
func (r *Run) FirstFailures() (first []*Bar, more int) {
	failures := r.Failures()
	return failures[:min(len(failures), maxFailures)], max(len(failures)-maxFailures, 0)
}

// failsItself tells a failure from its echoes in the nodes around it.
func (b *Bar) failsItself() bool {
	return b.Phase.Unsuccessful() && (b.Works() || !slices.ContainsFunc(b.Inner, func(inner *Bar) bool { return inner.Phase.Unsuccessful() }))
}
