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
	// handOverGrace is how late any workflow may start. It covers a hand-over: when a replica
	// dies, its shards have no owner for about five seconds.
	handOverGrace = time.Minute
	// maxBacklog is how late the latest workflow may start if its owner was there in time, but busy or unable to write.
	maxBacklog = 10 * time.Minute

	// whenFailed starts the message of a skip for which spec.when could not be evaluated.
	whenFailed = "run policy error: "
)

// decision works out a CronWorkflow's next record. It does no I/O.
type decision struct {
	record
	cron *plan.Cron
	// specError is why the spec cannot run, and specWarning what is wrong with one that can. Both may be empty.
	specError, specWarning string
	children               childSet
	now                    time.Time
	// ownedSince is when this owner took the shard, and upSince when its replica started.
	ownedSince, upSince time.Time

	outcome Outcome
}

// Outcome is what one commit did.
type Outcome struct {
	// Started is the scheduled time whose workflow it recorded, or zero.
	Started time.Time
	// Replaced says that the workflow takes the place of others.
	Replaced bool
	Skipped  []Skip
	// SpecError is a new reason that the spec cannot run.
	SpecError string
	// SpecWarning is a new message of the SpecWarning condition.
	SpecWarning string
	// Refusal is set alone, and without a commit: it gives the words with which a write keeps being refused.
	Refusal string
}

// refresh brings the record up to date with the spec and the children. It starts and skips nothing.
func (d *decision) refresh() {
	if schedule := d.cron.Schedule(); d.schedule != schedule || d.decided.IsZero() {
		// Kubernetes does not store the time of an edit, so a new schedule counts from when it is first seen.
		from := d.now
		if d.cron.Meta.Generation == 1 {
			from = d.cron.Meta.CreationTimestamp.Time
		}
		d.advance(from)
		d.schedule = schedule
	}
	d.updateActive()
	d.checkStop()
	if d.setCondition(specError, d.specError) {
		d.outcome.SpecError = d.specError
	}
	if d.setCondition(api.ConditionSpecWarning, d.specWarning) {
		d.outcome.SpecWarning = d.specWarning
	}
	for _, c := range d.children {
		// A held workflow is deleted once its time is decided. If no later time will come, that has to be done here.
		if c.held && c.scheduled.After(d.decided) && d.next().IsZero() {
			d.advance(c.scheduled)
		}
	}
}

// updateActive counts the workflows that have finished, and makes the active list name just those that run.
func (d *decision) updateActive() {
	d.Active = slices.DeleteFunc(d.Active, func(ref corev1.ObjectReference) bool {
		c, exists := d.children[ref.UID]
		if c.finished() {
			d.count(c.phase)
		}
		return !exists || c.finished()
	})
	for _, c := range d.children.sorted() {
		if d.isUnlisted(c) {
			d.Active = append(d.Active, c.reference())
		}
	}
}

func (d *decision) count(phase api.Phase) {
	if phase == api.Succeeded {
		d.Succeeded++
	} else {
		d.Failed++
	}
	// The stopStrategy is checked after each result, since the expression may ask for an exact number.
	d.checkStop()
}

func (d *decision) checkStop() {
	if d.stopped() || d.cron.StopStrategy == nil {
		return
	}
	switch stop, err := d.stopHolds(); {
	case err != nil:
		d.specError = cmp.Or(d.specError, fmt.Sprintf("failed to check CronWorkflow '%s' stopping condition: %v", d.cron.Meta.Name, err))
	case stop:
		d.Phase = phaseStopped
	}
}

// next returns the first scheduled time that is undecided, or zero if there will be none.
func (d *decision) next() time.Time {
	if d.stopped() || d.cron.Meta.DeletionTimestamp != nil {
		return time.Time{}
	}
	return d.cron.ScheduleSet.Next(d.decided)
}

func (d *decision) isDue(at time.Time) bool { return !at.IsZero() && !at.After(d.now) }

// choose skips what cannot run. It returns the scheduled time whose workflow is to start now, or else when to choose again.
// Both are zero if nothing will ever be due.
func (d *decision) choose() (start, wakeAt time.Time) {
	d.skipMissed()
	at := d.next()
	if !d.isDue(at) {
		return time.Time{}, at
	}
	reason, message := d.obstacle()
	if reason == "" {
		return at, time.Time{}
	}
	// A temporary obstacle is waited for until the starting deadline, or the following scheduled time if that is sooner.
	waitUntil := at.Add(d.deadline())
	if following := d.cron.ScheduleSet.Next(at); !following.IsZero() && following.Before(waitUntil) {
		waitUntil = following
	}
	if reason.isTemporary() && d.now.Before(waitUntil) {
		return time.Time{}, waitUntil
	}
	d.skip(at, at, reason, message)
	return time.Time{}, d.next()
}

// deadline returns startingDeadlineSeconds, or 0 if there is none.
func (d *decision) deadline() time.Duration {
	seconds := *cmp.Or(d.cron.StartingDeadlineSeconds, new(int64))
	return time.Duration(min(max(seconds, 0), math.MaxInt32)) * time.Second
}

// skipMissed skips the scheduled times for which it is too late. It keeps all that are within the grace period, so
// that a hand-over loses none. If there are none of those, it may keep the latest.
//
// For example, an hourly schedule has a deadline of 30 minutes, and an outage lasts from 01:50 to 04:10.
// Then 02:00 and 03:00 are skipped, and 04:00 is kept.
func (d *decision) skipMissed() {
	first := d.next()
	if !d.isDue(first) {
		return
	}
	grace := min(cmp.Or(d.deadline(), handOverGrace), handOverGrace)
	cutoff := d.now.Add(-grace)
	// A CronWorkflow that is restored from a backup brings an old record. It starts nothing for the times before its creation.
	created := d.cron.Meta.CreationTimestamp.Time
	if created.After(cutoff) {
		cutoff = created
	}
	if first.After(cutoff) {
		return
	}
	latest := d.cron.ScheduleSet.Latest(d.decided, d.now)
	late := d.now.Sub(latest)
	// The latest time is only in a backlog, and not missed, if somebody was there for it. With no deadline it is enough
	// that this replica was up, so that a backlog survives a hand-over. With one, it must have owned the shard.
	attended := d.ownedSince
	if d.deadline() == 0 {
		attended = cmp.Or(d.upSince, d.ownedSince)
	}
	inBacklog := latest.After(created) && latest.Add(grace).After(attended) && late < maxBacklog
	if (inBacklog || late < d.deadline()) && !latest.After(cutoff) {
		cutoff = latest.Add(-time.Second)
	}
	last := d.cron.ScheduleSet.Latest(d.decided, cutoff)
	if last.IsZero() {
		return
	}
	reason, message := d.obstacle()
	if !reason.isTemporary() && reason != SpecError {
		reason, message = Missed, "it was too late to start by "+d.now.UTC().Format(time.RFC3339)
	}
	d.skip(first, last, reason, message)
}

// obstacle returns why no workflow may start now, or an empty reason.
func (d *decision) obstacle() (Reason, string) {
	switch {
	case d.specError != "":
		return SpecError, "see the SpecError condition"
	case d.cron.Suspend:
		return Suspended, "spec.suspend is true"
	}
	switch holds, err := d.whenHolds(); {
	case err != nil:
		return SubmissionError, whenFailed + err.Error()
	case !holds:
		return WhenFalse, "spec.when evaluated false"
	case d.cron.ConcurrencyPolicy == spec.Forbid && len(d.Active) > 0:
		return Forbidden, "concurrencyPolicy is Forbid, and workflow " + d.Active[0].Name + " is active"
	}
	return "", ""
}

// skip decides that the scheduled times in a span start no workflow.
func (d *decision) skip(from, to time.Time, reason Reason, message string) {
	s := Skip{From: from, To: to, Reason: reason, Message: fmt.Sprintf("%.1000s", message)}
	d.addSkip(s)
	d.outcome.Skipped = append(d.outcome.Skipped, s)
	if reason == SubmissionError {
		d.setCondition(submissionError, s.Message)
		d.count(api.Failed)
	}
}

// started records the workflow of a scheduled time. One that is not held was made by Argo, or was recorded
// before somebody replaced the status.
func (d *decision) started(c child) {
	if c.held {
		d.outcome.Started = c.scheduled
		d.outcome.Replaced = d.cron.ConcurrencyPolicy == spec.Replace && len(d.Active) > 0
	}
	if !c.finished() && !d.isActive(c.key.UID) {
		d.Active = append(d.Active, c.reference())
	}
	d.LastScheduledTime, d.Phase = metav1.NewTime(c.scheduled), phaseActive
	d.advance(c.scheduled)
	d.setCondition(submissionError, "")
}
