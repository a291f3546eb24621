package cron

import (
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// More reasons that a CronWorkflow is blocked. No skip has them.
const (
	// NoDate is for schedules that name no time to come, such as 30 February.
	NoDate Reason = "NoDate"
	// WriteRefused is for a write that the API server keeps refusing.
	WriteRefused Reason = "WriteRefused"
	// Hung is for a CronWorkflow that has api.LabelHung.
	Hung Reason = "Hung"
)

// minForbidden is how long Forbid may skip scheduled times before the CronWorkflow counts as blocked. Skipping some is what it is for.
const minForbidden = time.Hour

// A block is why a CronWorkflow that is meant to start workflows does not. The zero value is no block.
type block struct {
	reason Reason
	// from is when it begins to count, if not at once.
	from time.Time
}

// block depends only on the spec and the record, so a new owner comes to the same answer.
func (d *decision) block() block {
	if d.isPaused() {
		return block{}
	}
	if reason, _ := d.obstacle(); reason == SpecError || reason == SubmissionError {
		return block{reason: reason}
	}
	if d.next().IsZero() {
		return block{reason: NoDate}
	}
	// Skips tell of the present only if no workflow has started since, and the schedule is the same.
	if !d.lastSkipped() {
		return block{}
	}
	n := len(d.skips)
	switch last := d.skips[n-1]; {
	case last.Reason == SubmissionError && strings.HasPrefix(last.Message, whenFailed):
		// spec.when has just been evaluated, so it has been mended.
	case last.Reason == SubmissionError, last.Reason == NameTaken, last.Reason == Missed && last.To.After(last.From):
		return block{reason: last.Reason}
	case last.Reason == Forbidden && d.cron.ConcurrencyPolicy == spec.Forbid && len(d.Active) > 0:
		return block{reason: Forbidden, from: last.From.Add(max(minForbidden, 2*usuallyForbidden(d.skips[:n-1])))}
	}
	return block{}
}

// isPaused reports whether the CronWorkflow is meant to start nothing.
func (d *decision) isPaused() bool {
	return d.cron.Suspend || d.stopped() || d.cron.Meta.DeletionTimestamp != nil
}

// usuallyForbidden returns the median of how long earlier workflows made Forbid skip scheduled times.
func usuallyForbidden(skips []Skip) time.Duration {
	var spans []time.Duration
	for _, s := range skips {
		if s.Reason == Forbidden {
			spans = append(spans, s.To.Sub(s.From))
		}
	}
	if len(spans) == 0 {
		return 0
	}
	slices.Sort(spans)
	return spans[(len(spans)-1)/2]
}
