package explain

import (
	"cmp"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inspect/locklist"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Stuck reports whether a workflow is in or behind a deadlock, or has waited since before a time for something that its
// author did not ask for. A running pod, a suspension, a timer and its own parallelism are no such things. Nor is a queue
// whose holder began after that time.
func (e Explanation) Stuck(since time.Time) bool {
	return slices.ContainsFunc(e.Waits, func(w Wait) bool {
		if w.deadlocked() {
			return true
		}
		switch engine.WaitKind(w.Kind) {
		case engine.WaitPerson, engine.WaitTimer, engine.WaitParallelism:
			return false
		case engine.WaitPod:
			// One container may run while another cannot start, as in a container set.
			runs := w.Stage == string(stages.Running) && !statustext.BlamesContainer(w.Cause)
			if runs || w.Stage == "" && !w.pending {
				return false
			}
		}
		moves := func(p locklist.Place) bool { return len(p.Chain) > 0 && p.Chain[len(p.Chain)-1].Since.After(since) }
		return !cmp.Or(w.StageSince, w.Since, e.lastChange).After(since) && !slices.ContainsFunc(w.Locks, moves)
	})
}

// deadlocked reports whether the wait is in a deadlock, or queued behind one.
func (w Wait) deadlocked() bool {
	return slices.ContainsFunc(w.Locks, func(p locklist.Place) bool { return p.Deadlock != nil })
}

func lastChange(wf *api.Workflow) time.Time {
	times := []time.Time{wf.CreationTimestamp.Time, wf.Status.StartedAt.Time}
	for _, n := range wf.Status.Nodes {
		times = append(times, n.StartedAt.Time, n.FinishedAt.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
