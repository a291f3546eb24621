package schedules

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/cron"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/store"
)

// The reasons of a Cause, besides those of package cron.
const (
	stopped       = "Stopped"
	deleting      = "Deleting"
	unmanaged     = "Unmanaged"
	otherInstance = "OtherInstance"
	underArgo     = "UnderArgo"
	moving        = "Moving"
	noOwner       = "NoOwner"
	overdue       = "Overdue"
)

const (
	// lateAfter is when a scheduled time that nobody has decided is worth a mention. A hand-over takes about five seconds.
	lateAfter = 10 * time.Second
	// brokenAfter is when that can no longer be put down to a hand-over, or to a clock that is a little off.
	brokenAfter = time.Minute
)

// evidence is all that is known of one CronWorkflow. Its methods do no I/O.
type evidence struct {
	cron.Inspection
	workflows []*store.Object
	// refusal is its latest Event about a refused write, or nil.
	refusal   *corev1.Event
	installed installation
	now       time.Time
}

func (e evidence) schedule() Schedule {
	c := e.Cron
	s := Schedule{
		Namespace: c.Meta.Namespace, Name: c.Meta.Name, UID: string(c.Meta.UID), Schedules: append([]string{}, c.Schedules...),
		Timezone: c.Timezone, State: "Active", Causes: []Cause{},
		LastRun: e.lastRun(), Active: e.Active, Succeeded: e.Succeeded, Failed: e.Failed,
	}
	for _, skip := range e.Skips {
		s.Skipped = append(s.Skipped, Skip{From: skip.From, To: skip.To, Reason: string(skip.Reason), Message: skip.Message})
	}
	if owner := e.installed.owner(c.Meta); owner != nil && e.installed.notOurs(c.Meta) == nil {
		s.Shard, s.Replica = strconv.Itoa(owner.Shard), owner.Replica
	}
	pause := e.pause()
	var harmless []Cause
	for _, cause := range []*Cause{pause, e.controller(), e.obstacle(), e.refused(), e.late(), e.lastSkip()} {
		if cause == nil {
			continue
		}
		// What is meant to start nothing is not broken, but its other causes will matter once it is resumed.
		if cause.Broken = cause.Broken && pause == nil; cause.Broken {
			s.Causes, s.Broken, s.State = append(s.Causes, *cause), true, "Broken"
		} else {
			harmless = append(harmless, *cause)
		}
	}
	s.Causes = append(s.Causes, harmless...)
	switch {
	case pause == nil:
		s.Next = c.ScheduleSet.Next(e.now).UTC()
	case pause.Reason == string(cron.Suspended):
		s.State = pause.Reason
	default:
		s.State = stopped
	}
	return s
}

// lastRun returns the newest workflow, or the latest that the status tells of if that one is gone.
func (e evidence) lastRun() (last *Run) {
	if at := e.LastScheduled; !at.IsZero() {
		last = &Run{Name: e.Cron.Workflow(at).Name, Scheduled: at, Gone: true}
	}
	for _, wf := range e.workflows {
		at, err := time.Parse(time.RFC3339, wf.Annotations[api.AnnotationScheduledTime])
		if err != nil || wf.GenerateName != "" {
			at = wf.CreationTimestamp.Time
		}
		// A held workflow has not been let run, and may never be.
		if wf.Labels[api.LabelHeld] == "" && (last == nil || wf.Name == last.Name || at.After(last.Scheduled)) {
			last = &Run{Name: wf.Name, Scheduled: at.UTC(), Phase: api.Phase(wf.Labels[api.LabelPhase])}
		}
	}
	return last
}

// skippedSince returns the first of the latest scheduled times in a row that were skipped for a reason, or zero.
func (e evidence) skippedSince(reason cron.Reason) time.Time {
	if e.LastSkipped && e.Skips[len(e.Skips)-1].Reason == reason {
		return e.Skips[len(e.Skips)-1].From
	}
	return time.Time{}
}

// pause returns why it is meant to start nothing, or nil.
func (e evidence) pause() *Cause {
	switch c := e.Cron; {
	case c.Meta.DeletionTimestamp != nil:
		return &Cause{Reason: deleting, Message: "it is being deleted", Since: c.Meta.DeletionTimestamp.UTC()}
	case e.Stopped:
		message := "it has been stopped"
		if c.StopStrategy != nil {
			message = fmt.Sprintf("its stopStrategy, %s, has been met", c.StopStrategy.Expression)
		}
		return &Cause{Reason: stopped, Message: message, Until: "it is deleted and created again"}
	case c.Suspend:
		return &Cause{
			Reason: string(cron.Suspended), Message: "spec.suspend is true", Since: e.skippedSince(cron.Suspended),
			Until: fmt.Sprintf("it is resumed, as with `argo cron resume -n %s %s`", c.Meta.Namespace, c.Meta.Name),
		}
	}
	return nil
}

// controller returns why no replica decides for it, or nil.
func (e evidence) controller() *Cause {
	meta := e.Cron.Meta
	if cause := e.installed.notOurs(meta); cause != nil {
		if cause.Reason != underArgo && !e.Touched {
			cause.Message, cause.Broken = cause.Message+"; no other controller has written it", true
		}
		return cause
	}
	if e.Blocked == cron.Hung {
		return &Cause{
			Reason: string(cron.Hung), Message: "the controller hung on it, which is a bug, and has logged where", Broken: true,
			Until: "the label " + api.LabelHung + " is removed",
		}
	}
	return e.installed.idle(meta)
}

// obstacle returns what would keep a workflow from starting now, or nil.
func (e evidence) obstacle() *Cause {
	cause := &Cause{Reason: string(e.Obstacle), Message: e.ObstacleMessage, Since: e.skippedSince(e.Obstacle), Broken: e.Blocked == e.Obstacle}
	switch {
	case e.Obstacle == cron.SpecError:
		cause.Message, cause.Until = e.SpecError, "the spec, or the template that it names, is mended"
	case e.Obstacle == cron.SubmissionError:
		cause.Until = "spec.when is mended"
	case e.Blocked == cron.NoDate:
		return &Cause{Reason: string(cron.NoDate), Message: "its schedules name no time to come", Broken: true, Until: "a schedule is mended"}
	case e.Stopped:
		return nil
	case e.Obstacle == cron.WhenFalse:
		cause.Message, cause.Until = fmt.Sprintf("spec.when, %s, is false at present", e.Cron.When), "it is true at a scheduled time"
	case e.Obstacle == cron.Forbidden:
		cause.Until = fmt.Sprintf("that workflow ends; see `oarlock why -n %s %s`", e.Cron.Meta.Namespace, e.Active[0])
	default:
		return nil
	}
	return cause
}

// unseen reports whether a replica has yet to write it, which one does as soon as it is created. Argo's controller does not.
func (e evidence) unseen() bool { return !e.Touched && e.installed.notOurs(e.Cron.Meta) == nil }

// pendingSince returns since when its owner has had something to write to it or to a held workflow, or zero.
func (e evidence) pendingSince() (since time.Time) {
	if e.unseen() {
		return e.Cron.Meta.CreationTimestamp.UTC()
	}
	if !e.Undecided.After(e.now) {
		since = e.Undecided
	}
	for _, wf := range e.workflows {
		held := wf.Labels[api.LabelHeld] == string(e.Cron.Meta.UID) && wf.DeletionTimestamp == nil
		if created := wf.CreationTimestamp.Time; held && (since.IsZero() || created.Before(since)) {
			since = created
		}
	}
	return since.UTC()
}

// refused returns the write that the API server keeps refusing, or nil.
func (e evidence) refused() *Cause {
	since := e.pendingSince()
	if e.refusal == nil || since.IsZero() {
		return nil
	}
	if told := e.refusal.LastTimestamp.Time; told.Before(since) && told.Before(e.Decided) {
		return nil // A later write has gone through.
	}
	return &Cause{
		Reason: string(cron.WriteRefused), Message: e.refusal.Message, Broken: true, Since: since, Until: "the write succeeds; it is tried again",
	}
}

// late tells of a controller that has not done what is due, for no reason that can be seen. It returns nil if there is none.
func (e evidence) late() *Cause {
	since, unseen := e.pendingSince(), e.unseen()
	if since.IsZero() || e.now.Sub(since) < lateAfter || e.refused() != nil || !unseen && e.mayBePassedOver() {
		return nil
	}
	cause := &Cause{
		Reason: overdue, Message: "a scheduled time has passed, and no controller has started or skipped it", Since: since,
		Broken: e.now.Sub(since) >= brokenAfter, Until: "a controller looks at it",
	}
	if unseen {
		cause.Message = "no controller has written it since it was created"
	}
	switch owner := e.installed.owner(e.Cron.Meta); {
	case e.controller() != nil:
	case owner != nil:
		cause.Message += fmt.Sprintf("; the last owner of its shard, %s, may be down, or unable to write it", owner.Replica)
		cause.Until += "; see `oarlock shards`"
	default:
		cause.Message += "; Oarlock may be down, or may not run this namespace or instance ID"
	}
	return cause
}

// mayBePassedOver reports whether a working controller could have left a time that is due undecided.
func (e evidence) mayBePassedOver() bool {
	if !e.Recorded || e.installed.notOurs(e.Cron.Meta) != nil {
		// Argo's controller records no skips.
		return e.Obstacle != "" || e.Cron.When != "" || e.SubmissionError != "" || e.Cron.ConcurrencyPolicy == spec.Forbid
	}
	deadline := *cmp.Or(e.Cron.StartingDeadlineSeconds, new(int64))
	return slices.Contains([]cron.Reason{cron.Suspended, cron.Forbidden}, e.Obstacle) && e.now.Sub(e.Undecided).Seconds() < float64(deadline)
}

// lastSkip returns why the latest scheduled time started no workflow, or nil if it did or the present obstacle is the reason.
func (e evidence) lastSkip() *Cause {
	if !e.LastSkipped {
		if e.Recorded || e.SubmissionError == "" || e.Obstacle == cron.SubmissionError {
			return nil
		}
		return &Cause{Reason: string(cron.SubmissionError), Message: e.SubmissionError, Broken: true, Until: "a workflow is created"}
	}
	skip := e.Skips[len(e.Skips)-1]
	if skip.Reason == e.Obstacle {
		return nil
	}
	cause := &Cause{
		Reason: string(skip.Reason), Message: "its latest scheduled time was skipped: " + skip.Message, Since: skip.From,
		Broken: e.Blocked == skip.Reason, Until: "the next scheduled time",
	}
	switch deadline := *cmp.Or(e.Cron.StartingDeadlineSeconds, new(int64)); {
	case skip.Reason == cron.Missed && deadline > 0:
		cause.Message += fmt.Sprintf(", with a startingDeadlineSeconds of %d", deadline)
	case skip.Reason == cron.Missed:
		cause.Message += ", with no startingDeadlineSeconds"
	case skip.Reason == cron.SpecError:
		cause.Message = "its latest scheduled time was skipped for a fault in its spec, which has been mended since"
	case skip.Reason == cron.SubmissionError && cause.Broken:
		cause.Until = "the API server accepts the workflow of a later scheduled time"
	}
	return cause
}
