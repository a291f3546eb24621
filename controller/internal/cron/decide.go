package cron

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const (
	// handOverGrace is how long a slot may have had no owner and still count as on time.
	// A shard is without one for some five seconds when its replica dies.
	handOverGrace = time.Minute
	// maxBacklog is how long the latest slot may wait for an owner that is busy, or cannot write.
	maxBacklog = 10 * time.Minute
)

// decision works out a CronWorkflow's next record. It does no I/O.
type decision struct {
	record
	cron *plan.Cron
	// fault is why the spec cannot run, and warning what is wrong with one that can. Both may be empty.
	fault, warning string
	children       family
	now            time.Time
	// since is when this owner took the shard, and upSince when its replica started.
	since, upSince time.Time

	changed bool
	outcome Outcome
}

// Outcome is what one commit did.
type Outcome struct {
	// Started is the slot whose workflow it recorded, or zero.
	Started time.Time
	// Replaced says that the workflow takes the place of others.
	Replaced bool
	Skipped  []Skip
	// Fault is a new reason that the spec cannot run.
	Fault string
	// Warning is a new message of the SpecWarning condition.
	Warning string
	// Refusal is set alone, and without a commit: it gives the words with which a write keeps being refused.
	Refusal string
}

// review brings the record up to date with the spec and the children, and decides no slot.
func (d *decision) review() {
	if schedule := d.cron.Schedule(); d.schedule != schedule || d.decided.IsZero() {
		// When an edit was made is not stored, so it counts from when it is first seen.
		from := d.now
		if d.cron.Meta.Generation == 1 {
			from = d.cron.Meta.CreationTimestamp.Time
		}
		d.advance(from)
		d.schedule, d.changed = schedule, true
	}
	d.tally()
	d.checkStop()
	if d.setCondition(specError, d.fault) {
		d.changed, d.outcome.Fault = true, d.fault
	}
	if d.setCondition(api.ConditionSpecWarning, d.warning) {
		d.changed, d.outcome.Warning = true, d.warning
	}
	for _, c := range d.children {
		// No slot will come by to rule this one out.
		if c.held && c.slot.After(d.decided) && d.next().IsZero() {
			d.advance(c.slot)
			d.changed = true
		}
	}
}

// tally counts the active workflows that have finished, and takes in those that people submitted.
func (d *decision) tally() {
	before := len(d.Active)
	d.Active = slices.DeleteFunc(d.Active, func(ref corev1.ObjectReference) bool {
		c, exists := d.children[ref.UID]
		if c.finished() {
			d.count(c.phase)
		}
		return !exists || c.finished()
	})
	d.changed = d.changed || len(d.Active) < before
	for _, c := range d.children.sorted() {
		if d.isStranger(c) {
			d.Active, d.changed = append(d.Active, c.reference()), true
		}
	}
}

// isStranger reports whether a workflow runs without being on the active list.
func (r *record) isStranger(c child) bool { return !c.held && !c.finished() && !r.lists(c.key.UID) }

func (d *decision) count(phase api.Phase) {
	if phase == api.Succeeded {
		d.Succeeded++
	} else {
		d.Failed++
	}
	// After each one, since the expression may ask for an exact number.
	d.checkStop()
}

func (d *decision) checkStop() {
	if d.stopped() || d.cron.StopStrategy == nil {
		return
	}
	switch stop, err := d.stopHolds(); {
	case err != nil:
		d.fault = cmp.Or(d.fault, fmt.Sprintf("failed to check CronWorkflow '%s' stopping condition: %v", d.cron.Meta.Name, err))
	case stop:
		d.Phase, d.changed = phaseStopped, true
	}
}

// next returns the first slot that is undecided, or zero if there will be none.
func (d *decision) next() time.Time {
	if d.stopped() || d.cron.Meta.DeletionTimestamp != nil {
		return time.Time{}
	}
	return d.cron.Timetable.Next(d.decided)
}

func (d *decision) isDue(slot time.Time) bool { return !slot.IsZero() && !slot.After(d.now) }

// choose skips what cannot run, and returns the slot to start now or else when to choose again.
// Either may be zero.
func (d *decision) choose() (start, wakeAt time.Time) {
	d.skipLapsed()
	slot := d.next()
	if !d.isDue(slot) {
		return time.Time{}, slot
	}
	reason, message := d.obstacle()
	if reason == "" {
		return slot, time.Time{}
	}
	// These two may pass, and until the starting deadline the slot waits for that.
	if following, end := d.cron.Timetable.Next(slot), slot.Add(d.deadline()); reason.mayPass() && d.now.Before(end) && !d.isDue(following) {
		if !following.IsZero() && following.Before(end) {
			end = following
		}
		return time.Time{}, end
	}
	d.skip(slot, slot, reason, message)
	return time.Time{}, d.next()
}

func (d *decision) deadline() time.Duration {
	seconds := *cmp.Or(d.cron.StartingDeadlineSeconds, new(int64))
	return time.Duration(min(max(seconds, 0), math.MaxInt32)) * time.Second
}

// skipLapsed skips the slots for which it is too late. All within the grace are kept, so
// that a hand-over loses none; of older ones, at most the latest.
func (d *decision) skipLapsed() {
	first := d.next()
	if !d.isDue(first) {
		return
	}
	grace := min(cmp.Or(d.deadline(), handOverGrace), handOverGrace)
	lapsed := d.now.Add(-grace)
	// A restored copy brings a record that is older than itself.
	created := d.cron.Meta.CreationTimestamp.Time
	if created.After(lapsed) {
		lapsed = created
	}
	if first.After(lapsed) {
		return
	}
	latest := d.cron.Timetable.Latest(d.decided, d.now)
	late := d.now.Sub(latest)
	// A backlog is no outage, even if it changes hands. Only a deadline asks for more than that some replica was there.
	attended := d.since
	if d.deadline() == 0 {
		attended = cmp.Or(d.upSince, d.since)
	}
	queued := latest.After(created) && latest.Add(grace).After(attended) && late < maxBacklog
	if (queued || late < d.deadline()) && !latest.After(lapsed) {
		lapsed = latest.Add(-time.Second)
	}
	last := d.cron.Timetable.Latest(d.decided, lapsed)
	if last.IsZero() {
		return
	}
	reason, message := d.obstacle()
	if !reason.mayPass() && reason != SpecError {
		reason, message = Missed, "it was too late to start by "+d.now.UTC().Format(time.RFC3339)
	}
	d.skip(first, last, reason, message)
}

// obstacle returns why no workflow may start now, or nothing.
func (d *decision) obstacle() (Reason, string) {
	switch {
	case d.fault != "":
		return SpecError, "see the SpecError condition"
	case d.cron.Suspend:
		return Suspended, "spec.suspend is true"
	}
	switch holds, err := d.whenHolds(); {
	case err != nil:
		return SubmissionError, "run policy error: " + err.Error()
	case !holds:
		return WhenFalse, "spec.when evaluated false"
	case d.cron.ConcurrencyPolicy == spec.Forbid && len(d.Active) > 0:
		return Forbidden, "concurrencyPolicy is Forbid, and workflow " + d.Active[0].Name + " is active"
	}
	return "", ""
}

func (d *decision) skip(from, to time.Time, reason Reason, message string) {
	s := Skip{From: from, To: to, Reason: reason, Message: fmt.Sprintf("%.1000s", message)}
	d.addSkip(s)
	d.outcome.Skipped, d.changed = append(d.outcome.Skipped, s), true
	if reason == SubmissionError {
		d.setCondition(submissionError, s.Message)
		d.count(api.Failed)
	}
}

// started records a slot's workflow. One that is not held was made by Argo, or recorded
// before somebody replaced the status.
func (d *decision) started(c child) {
	if c.held {
		d.outcome.Started, d.outcome.Replaced = c.slot, d.cron.ConcurrencyPolicy == spec.Replace && len(d.Active) > 0
	}
	if !c.finished() && !d.lists(c.key.UID) {
		d.Active = append(d.Active, c.reference())
	}
	d.LastScheduledTime, d.Phase, d.changed = metav1.NewTime(c.slot), phaseActive, true
	d.advance(c.slot)
	d.setCondition(submissionError, "")
}
