package cron

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Argo's history limits.
const (
	defaultSuccesses = 3
	defaultFailures  = 1
)

// childActions are what has to be done to a CronWorkflow's workflows, in the order of the fields.
// A hold is removed only after the terminations, so if an owner dies between them, the hold shows the next that both are still to do.
type childActions struct {
	terminate, removeHold, delete []child
}

// childActions works out what follows from a committed record.
func (r *record) childActions(cron *spec.Cron, children childSet) (actions childActions) {
	var successes, failures []child
	// Under Replace, a held workflow replaces all that come before it on the active list.
	replaced := 0
	for _, c := range children.sorted() {
		switch i := r.activeIndex(c.key.UID); {
		case c.held && (i >= 0 || c.scheduled.IsZero()):
			// One with no scheduled time is a person's copy of a held workflow, and should run too.
			actions.removeHold = append(actions.removeHold, c)
			replaced = max(replaced, i)
		case i >= 0 || c.scheduled.After(r.decided) || c.deleting:
			// It is active, or a commit may yet record it, or it is on its way out.
		case c.held:
			// Its time was decided without it, so it must never run.
			actions.delete = append(actions.delete, c)
		case c.phase == api.Succeeded:
			successes = append(successes, c)
		case c.finished():
			failures = append(failures, c)
		}
	}
	if cron.ConcurrencyPolicy == spec.Replace {
		for _, ref := range r.Active[:replaced] {
			actions.terminate = append(actions.terminate, children[ref.UID])
		}
	}
	actions.delete = slices.Concat(actions.delete,
		surplus(successes, cron.SuccessfulJobsHistoryLimit, defaultSuccesses),
		surplus(failures, cron.FailedJobsHistoryLimit, defaultFailures))
	return actions
}

// surplus returns the finished workflows beyond a history limit, which is keep if none is set.
// It spares those that have yet to be archived.
func surplus(finished []child, limit *int32, keep int) []child {
	if limit != nil && *limit >= 0 {
		keep = int(*limit)
	}
	slices.SortStableFunc(finished, func(a, b child) int { return a.finishedAt.Compare(b.finishedAt) })
	return slices.DeleteFunc(finished[:max(0, len(finished)-keep)], func(c child) bool { return c.awaitsArchive })
}

// orphanActions works out what to do with the held workflows of a CronWorkflow that is gone. No commit can record them any more.
func orphanActions(children childSet) (actions childActions) {
	for _, c := range children.sorted() {
		switch {
		case c.held && c.scheduled.IsZero():
			actions.removeHold = append(actions.removeHold, c)
		case c.held && !c.deleting:
			actions.delete = append(actions.delete, c)
		}
	}
	return actions
}
