package timeline

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/lastlines"
	"oarlock.dev/oarlock/controller/internal/stages"
)

// The names that [Of] gives stages, besides Scheduling, Starting and Running.
const (
	// Queued is a wait for the controller, for room under a limit on parallelism, or for a request to succeed.
	Queued    = string(stages.Queued)
	Lock      = string(stages.Lock)
	Quota     = string(stages.Quota)
	Pulling   = string(stages.Pulling)
	Suspended = string(stages.Suspended)
	Backoff   = string(stages.Backoff)
)

// Of returns the span of each node of a workflow by ID, and that of the workflow itself under "". It reads the record
// that the controller keeps in the workflow, and adds what the given pods and their Events tell. A node of which neither
// says anything has only a start and an end, in whole seconds. What has not ended lasts until now.
func Of(wf *api.Workflow, pods []corev1.Pod, events []corev1.Event, now time.Time) map[string]Span {
	pointers := make([]*corev1.Pod, len(pods))
	for i := range pods {
		pointers[i] = &pods[i]
	}
	if wf.Status.Phase.Finished() {
		now = cmp.Or(wf.Status.FinishedAt.Time, now)
	}
	known, spans := stages.Read(wf, pointers, events), make(map[string]Span, len(wf.Status.Nodes)+1)
	// inside holds the time that the nodes within a node cover. A node's name is longer than its parent's.
	inside := map[string]Span{}
	nodes := slices.DeleteFunc(slices.Collect(maps.Values(wf.Status.Nodes)), func(n *api.Node) bool { return n == nil })
	slices.SortFunc(nodes, func(a, b *api.Node) int { return len(b.Name) - len(a.Name) })
	for _, n := range nodes {
		span := spanOf(n, known[n.ID], now).around(inside[n.ID])
		spans[n.ID] = span
		parent := ""
		if p := Parent(wf, n); p != nil {
			parent = p.ID
		}
		if all, ok := inside[parent]; ok {
			span.Start, span.End = earlier(span.Start, all.Start), later(span.End, all.End)
		}
		if !n.StartedAt.IsZero() {
			inside[parent] = Span{Start: span.Start, End: span.End}
		}
	}
	whole := Span{Start: cmp.Or(wf.CreationTimestamp.Time, wf.Status.StartedAt.Time, now), End: now, Waits: convert(known[""], now)}
	spans[""] = whole.around(inside[""])
	return spans
}

func spanOf(n *api.Node, known []stages.Stage, now time.Time) Span {
	end := now
	if n.Phase.Finished() {
		end = cmp.Or(n.FinishedAt.Time, n.StartedAt.Time, now)
	}
	span, parts := Span{Start: cmp.Or(n.StartedAt.Time, end), End: later(end, n.StartedAt.Time)}, convert(known, end)
	if len(parts) > 0 && (n.Type.RunsPod() || n.Type == api.TypeSuspend) {
		span.Stages, span.Start, span.End = parts, parts[0].Start, later(span.End, parts[len(parts)-1].End)
	} else {
		span.Waits = parts
	}
	return span
}

// convert ends an open stage at the given time.
func convert(known []stages.Stage, end time.Time) (parts []Stage) {
	for _, s := range known {
		parts = append(parts, Stage{Name: string(s.Kind), Cause: s.Cause, Start: s.Start, End: later(cmp.Or(s.End, end), s.Start)})
	}
	return parts
}

// around makes a span cover its waits and the nodes within it. Their times are finer than its own stored seconds.
func (s Span) around(inner Span) Span {
	if n := len(s.Waits); n > 0 {
		inner.Start, inner.End = earlier(cmp.Or(inner.Start, s.Waits[0].Start), s.Waits[0].Start), later(inner.End, s.Waits[n-1].End)
	}
	if !inner.Start.IsZero() && s.Stages == nil && inner.Start.Sub(s.Start) < time.Second {
		s.Start = inner.Start
	}
	s.End = later(later(s.End, inner.End), s.Start)
	return s
}

// LastLines returns the end of a failed step's log, if its workflow has kept that.
func LastLines(wf *api.Workflow, nodeID string) []string {
	if n := wf.Status.Nodes[nodeID]; n == nil || !n.Phase.Unsuccessful() {
		return nil
	}
	return lastlines.Of(wf).Lines(nodeID)
}
