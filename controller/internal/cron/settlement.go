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

// settlement is what a stored record owes the children, in the order that it must be done.
// Releasing comes after terminating, so that a held workflow shows that both are still owed.
type settlement struct {
	terminate, release, delete []child
}

// settle works out what follows from a committed record.
func (r *record) settle(cron *spec.Cron, children family) (s settlement) {
	var successes, failures []child
	replaced := 0
	for _, c := range children.sorted() {
		switch place := r.place(c.key.UID); {
		case c.held && (place >= 0 || c.slot.IsZero()):
			// One with no slot is a person's copy of a held workflow.
			s.release, replaced = append(s.release, c), max(replaced, place)
		case place >= 0 || c.slot.After(r.decided) || c.deleting:
		case c.held:
			s.delete = append(s.delete, c)
		case c.phase == api.Succeeded:
			successes = append(successes, c)
		case c.finished():
			failures = append(failures, c)
		}
	}
	if cron.ConcurrencyPolicy == spec.Replace {
		for _, ref := range r.Active[:replaced] {
			s.terminate = append(s.terminate, children[ref.UID])
		}
	}
	s.delete = slices.Concat(s.delete,
		surplus(successes, cron.SuccessfulJobsHistoryLimit, defaultSuccesses), surplus(failures, cron.FailedJobsHistoryLimit, defaultFailures))
	return s
}

// surplus returns all but the workflows that finished last, and leaves those that the archive still lacks.
func surplus(finished []child, limit *int32, keep int) []child {
	if limit != nil && *limit >= 0 {
		keep = int(*limit)
	}
	slices.SortStableFunc(finished, func(a, b child) int { return a.finishedAt.Compare(b.finishedAt) })
	return slices.DeleteFunc(finished[:max(0, len(finished)-keep)], func(c child) bool { return c.awaitsArchive })
}

// abandon works out what is owed to the children of a CronWorkflow that is gone.
func abandon(children family) (s settlement) {
	for _, c := range children.sorted() {
		switch {
		case c.held && c.slot.IsZero():
			s.release = append(s.release, c)
		case c.held && !c.deleting:
			s.delete = append(s.delete, c)
		}
	}
	return s
}
