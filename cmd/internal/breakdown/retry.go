package breakdown

import (
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/timeline"
)

// labelAction names the last thing that Argo's CLI or server did to a workflow.
const labelAction = "workflows.argoproj.io/action"

// addBackoff takes the gaps between a step's attempts for waits. It is for a run that has no record of them.
func (b *Bar) addBackoff() {
	if b.Type != api.TypeRetry || len(b.Waits) > 0 {
		return
	}
	for i := 1; i < len(b.Inner); i++ {
		if from, to := b.Inner[i-1].End, b.Inner[i].Start; to.Sub(from) > slack {
			b.Waits = append(b.Waits, timeline.Stage{Name: timeline.Backoff, Start: from, End: to})
		}
	}
	b.Waits = inOrder(b.Waits, b.Start, b.End)
}

// addRetry gives the workflow a wait for the time before `argo retry`. A retry moves the workflow's start and deletes the
// failed steps, which leaves a gap after the last thing that is still known.
func (r *Run) addRetry(bars map[string]*Bar) {
	root, restart := r.Root, r.Workflow.Status.StartedAt.Time
	retried, from := r.Workflow.Labels[labelAction] == "Retry", root.Start
	for _, b := range bars {
		if b.Works() && b.Phase.Finished() && !b.StartedAt.IsZero() && b.StartedAt.Time.Before(restart) {
			retried, from = true, later(from, b.End)
		}
	}
	if !retried {
		return
	}
	// With no record, a late start is taken for a wait in the queue.
	root.Waits = slices.DeleteFunc(root.Waits, func(s timeline.Stage) bool {
		return s.Name == timeline.Queued && s.Cause == "" && s.End.Equal(restart)
	})
	for _, wait := range root.Waits {
		if wait.Start.Before(restart) {
			from = later(from, wait.End)
		}
	}
	cause := "the workflow had ended, and was retried at " + restart.UTC().Format(time.RFC3339) + "; this includes the steps that the retry deleted"
	root.Waits = inOrder(append(root.Waits, timeline.Stage{Name: Retry, Cause: cause, Start: from, End: restart}), root.Start, root.End)
}
