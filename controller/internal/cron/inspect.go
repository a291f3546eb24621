package cron

import (
	"cmp"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Inspection is what a CronWorkflow's owner would make of it, for a command that only reads.
type Inspection struct {
	Cron *plan.Cron
	// Blocked is what [Scheduler.Blocked] would say, as far as the stored objects tell.
	Blocked Reason
	// Obstacle is why no workflow may start at present, if there is a reason.
	Obstacle        Reason
	ObstacleMessage string
	// SpecError is why the spec cannot run. SubmissionError is the message of that condition, which Argo sets too.
	SpecError, SubmissionError string
	Stopped                    bool

	// Recorded says that a replica has written it, and Touched that any controller has.
	Recorded, Touched bool
	// Decided is the stored time up to which all is started or skipped, and Undecided the first scheduled time that is neither.
	Decided, Undecided time.Time
	// Skips are oldest first. LastSkipped says that the last of them is about the latest time that was decided.
	Skips       []Skip
	LastSkipped bool

	LastScheduled     time.Time
	Active            []string
	Succeeded, Failed int64
}

// Subject is what Inspect works from.
type Subject struct {
	Object *store.Object
	// Workflows has the metadata of those that bear its name in api.LabelCronWorkflow. If they are not Listed, the status is believed.
	Workflows []*store.Object
	Listed    bool
	// CheckWorkflow returns those faults of the workflowSpec that are certain without the replicas' settings.
	CheckWorkflow func(*plan.Cron) plan.Faults
}

// Inspect decides as an owner would, but starts and skips nothing. It does no I/O of its own.
func Inspect(s Subject, settings config.Settings, now time.Time) Inspection {
	written, stored := decode(s.Object)
	d := &decision{record: stored.clone(), children: childSet{}, now: now}
	var faults plan.Faults
	for _, zone := range possibleZones() {
		if d.cron, faults = plan.ReadCron(&s.Object.ObjectMeta, written, zone, settings); d.fitsRecord() {
			break
		}
		d.cron = nil
	}
	if d.cron == nil {
		d.cron, faults = plan.ReadCron(&s.Object.ObjectMeta, written, time.UTC, settings)
	}
	if d.specError = stored.condition(specError); d.specError == "" {
		if errs := append(faults, s.CheckWorkflow(d.cron)...).Errors(); len(errs) > 0 {
			d.specError = errs.Error()
		}
	}
	for _, wf := range s.Workflows {
		if parentOf(wf) == s.Object.Key() {
			d.children[wf.UID] = childOf(wf)
		}
	}
	for _, ref := range stored.Active {
		if !s.Listed {
			d.children[ref.UID] = child{key: store.Key{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}}
		}
	}
	d.refresh()
	return d.inspection(stored)
}

func (d *decision) inspection(stored record) Inspection {
	_, recorded := d.cron.Meta.Annotations[api.AnnotationDecided]
	in := Inspection{
		Cron: d.cron, SpecError: d.specError, SubmissionError: stored.condition(submissionError), Stopped: d.stopped(),
		Recorded: recorded, Touched: recorded || stored.schedule != "" || stored.Phase != "" || len(stored.Conditions) > 0,
		Decided: stored.decided, Undecided: d.next(), Skips: d.skips, LastSkipped: d.lastSkipped(),
		LastScheduled: d.LastScheduledTime.UTC(), Succeeded: d.Succeeded, Failed: d.Failed,
	}
	in.Obstacle, in.ObstacleMessage = d.obstacle()
	if b := d.block(); !b.from.After(d.now) {
		in.Blocked = b.reason
	}
	if api.Marked(d.cron.Meta, api.LabelHung) {
		in.Blocked = Hung
	}
	for _, ref := range d.Active {
		in.Active = append(in.Active, ref.Name)
	}
	return in
}

func (r *record) lastSkipped() bool {
	return len(r.skips) > 0 && r.skips[len(r.skips)-1].To.Equal(r.decided)
}

func (r *record) condition(kind string) string {
	if i := slices.IndexFunc(r.Conditions, func(c api.Condition) bool { return c.Type == kind }); i >= 0 {
		return cmp.Or(r.Conditions[i].Message, kind)
	}
	return ""
}

// possibleZones stands in for the replicas' own zone, which nothing records. UTC comes first, and then ever larger offsets.
func possibleZones() []*time.Location {
	zones := []*time.Location{time.UTC}
	for offset := 15 * 60; offset <= 14*60*60; offset += 15 * 60 {
		zones = append(zones, time.FixedZone("", offset), time.FixedZone("", -offset))
	}
	return zones
}

// fitsRecord is false if the latest scheduled time on record shows that the schedules were read in the wrong zone.
func (d *decision) fitsRecord() bool {
	wasScheduled := !d.decided.IsZero() && (d.lastSkipped() || d.decided.Equal(d.LastScheduledTime.Time))
	if d.cron.Timezone != "" || len(d.cron.ScheduleSet) == 0 || d.schedule != d.cron.Schedule() || !wasScheduled {
		return true
	}
	return d.cron.ScheduleSet.Next(d.decided.Add(-time.Second)).Equal(d.decided)
}
