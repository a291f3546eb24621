package plan

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/cron/schedule"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/parse/timezone"
)

const (
	// maxCronName leaves room for a dash and ten digits in a workflow's name, which has to fit a label.
	maxCronName = 52
	// maxSchedules bounds the work of finding the next scheduled time.
	maxSchedules = 100
)

// inheritedLabels are copied from a CronWorkflow to its workflows.
var inheritedLabels = []string{
	api.LabelInstanceID,
	"workflows.argoproj.io/creator", "workflows.argoproj.io/creator-email", "workflows.argoproj.io/creator-preferred-username",
}

var concurrencyPolicies = []spec.ConcurrencyPolicy{"", spec.Allow, spec.Forbid, spec.Replace}

// Cron is a CronWorkflow, as far as it could be read.
type Cron struct {
	spec.Cron
	Meta *metav1.ObjectMeta
	// ScheduleSet is empty if any schedule is at fault.
	ScheduleSet schedule.Set
}

// ReadCron reads a CronWorkflow and checks all of it except its workflowSpec, which CheckWorkflow checks. zone is the
// time zone to use if the spec names none.
func ReadCron(meta *metav1.ObjectMeta, data json.RawMessage, zone *time.Location, settings config.Settings) (*Cron, Faults) {
	r := faultList{strict: settings.StrictFields}
	at := newPath("spec")
	s, damaged := decode[spec.Cron](data, at, &r)
	c := &Cron{Cron: *s, Meta: meta}
	if len(meta.Name) > maxCronName {
		r.add(Invalid, newPath("metadata.name"),
			"cron workflow name %q must not be more than %d characters long (currently %d)", meta.Name, maxCronName, len(meta.Name))
	}
	c.chooseSchedules(settings.Argo.HasSingularFields, at, &r)
	switch {
	case len(c.Schedules) == 0 && !damaged:
		r.add(Invalid, at.field("schedules"), "cron workflow must have at least one schedule")
	case len(c.Schedules) > maxSchedules:
		r.add(Invalid, at.field("schedules"), "there are %d, and the limit is %d", len(c.Schedules), maxSchedules)
	default:
		c.ScheduleSet = c.readSchedules(zone, at, &r)
	}
	if !slices.Contains(concurrencyPolicies, c.ConcurrencyPolicy) {
		r.add(Invalid, at.field("concurrencyPolicy"),
			"'%s' is not a valid concurrencyPolicy; choose one of: %s", string(c.ConcurrencyPolicy), choices(concurrencyPolicies))
	}
	if c.StartingDeadlineSeconds != nil && *c.StartingDeadlineSeconds < 0 {
		r.add(Invalid, at.field("startingDeadlineSeconds"), "startingDeadlineSeconds must be positive")
	}
	c.checkConditions(at, &r)
	for _, key := range slices.Sorted(maps.Keys(c.WorkflowMetadata.Labels)) {
		reasons := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(c.WorkflowMetadata.Labels[key])...)
		if len(reasons) > 0 {
			r.add(Warning, at.field("workflowMetadata.labels").key(key),
				"the API server will refuse each workflow for this label: %s", reasons[0])
		}
	}
	return c, r.faults
}

func (c *Cron) readSchedules(zone *time.Location, at fieldPath, r *faultList) (all schedule.Set) {
	before := r.counts[Invalid]
	if c.Timezone != "" {
		named, err := timezone.Load(c.Timezone)
		if err != nil {
			r.add(Invalid, at.field("timezone"), "invalid timezone %q: %s", c.Timezone, err.Error())
		}
		zone = cmp.Or(named, zone)
	}
	for i, text := range c.Schedules {
		at := c.pathOfSchedule(at, i)
		parsed, err := schedule.Parse(text, zone, c.Meta.CreationTimestamp.Time)
		_, _, zoned := schedule.CutZone(text)
		switch {
		case err != nil:
			r.add(Invalid, at, "cron schedule %s is malformed: %s", text, err.Error())
		case zoned && c.Timezone != "":
			r.add(Invalid, at, "cron schedule %s names a time zone, and so does spec.timezone", text)
		case (schedule.Set{parsed}).Next(c.Meta.CreationTimestamp.Time).IsZero():
			r.add(Warning, at, "cron schedule %s matches no date", text)
		}
		all = append(all, parsed)
	}
	if r.counts[Invalid] > before || r.full(Invalid) {
		return nil
	}
	return all
}

// chooseSchedules puts the schedules that count into Schedules. If a spec sets both forms, Argo 3.4 and 3.5 read only
// schedule, and Argo 4 reads only schedules. The versions between them refuse such a spec.
func (c *Cron) chooseSchedules(singularWins bool, at fieldPath, r *faultList) {
	single := []string{c.Cron.Schedule}
	switch {
	case c.Cron.Schedule == "":
	case len(c.Schedules) == 0, slices.Equal(c.Schedules, single):
		c.Schedules = single
	case singularWins:
		r.add(Tolerated, at.field("schedules"), "schedules is ignored, because schedule is set too and Argo 3 is followed")
		c.Schedules = single
	default:
		r.add(Tolerated, at.field("schedule"), "schedule is ignored, as in Argo 4, because schedules is set too")
		c.Cron.Schedule = ""
	}
}

// pathOfSchedule returns where an entry of Schedules was written.
func (c *Cron) pathOfSchedule(owner fieldPath, i int) fieldPath {
	if c.Cron.Schedule != "" {
		return owner.field("schedule")
	}
	return owner.field("schedules").index(i)
}

func (c *Cron) checkConditions(at fieldPath, r *faultList) {
	if c.StopStrategy != nil {
		if _, err := expr.Variables(c.StopStrategy.Expression); err != nil {
			r.add(Invalid, at.field("stopStrategy.expression"), "%s", ownText(err.Error()))
		}
	}
	for _, tag := range expr.Tags(c.When) {
		if _, err := expr.Variables(tag.Body); tag.Expression && err != nil {
			r.add(Invalid, at.field("when"), "%s", ownText(err.Error()))
		}
	}
}

// Schedule returns the value of api.AnnotationLastSchedule.
func (c *Cron) Schedule() string {
	prefix := ""
	if c.Timezone != "" {
		prefix = "CRON_TZ=" + c.Timezone + " "
	}
	return prefix + strings.Join(c.Schedules, ","+prefix)
}

// Workflow returns the workflow to create for a scheduled time.
func (c *Cron) Workflow(scheduled time.Time) *api.Workflow {
	wf := &api.Workflow{
		TypeMeta: metav1.TypeMeta{APIVersion: api.APIVersion, Kind: api.KindWorkflow},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: c.Meta.Namespace, Name: c.Meta.Name + "-" + strconv.FormatInt(scheduled.Unix(), 10),
			Labels:      map[string]string{api.LabelCronWorkflow: c.Meta.Name},
			Annotations: map[string]string{api.AnnotationScheduledTime: scheduled.UTC().Format(time.RFC3339)},
			Finalizers:  c.WorkflowMetadata.Finalizers,
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: api.APIVersion, Kind: api.KindCronWorkflow, Name: c.Meta.Name, UID: c.Meta.UID,
				Controller: new(true), BlockOwnerDeletion: new(true),
			}},
		},
		Spec: readableSpec(c.WorkflowSpec),
	}
	for _, key := range inheritedLabels {
		if value, ok := c.Meta.Labels[key]; ok {
			wf.Labels[key] = value
		}
	}
	maps.Copy(wf.Labels, c.WorkflowMetadata.Labels)
	maps.Copy(wf.Annotations, c.WorkflowMetadata.Annotations)
	return wf
}

// LintCron returns every fault of a CronWorkflow, and warnings. lib must never answer "not fetched yet".
func LintCron(meta *metav1.ObjectMeta, data json.RawMessage, cfg *config.Config, lib Library) Faults {
	c, faults := ReadCron(meta, data, time.UTC, cfg.Settings)
	if err := checkWhen(c.When); err != nil {
		faults = append(faults, Fault{Path: "spec.when", Cause: "no workflow is ever started: " + err.Error(), Kind: Warning})
	}
	return append(faults, c.check(cfg, lib, Submitted)...).forLint()
}

// CheckWorkflow returns the faults of the workflowSpec. lib must never answer "not fetched yet".
func (c *Cron) CheckWorkflow(cfg *config.Config, lib Library) Faults {
	return c.check(cfg, lib, running)
}

// check compiles a sample workflow, and rewrites the path of each fault to where it lies in the CronWorkflow. It leaves
// out the faults of the workflow's metadata, as ReadCron has already found their causes.
func (c *Cron) check(cfg *config.Config, lib Library, purpose Purpose) (moved Faults) {
	wf := c.Workflow(time.Unix(0, 0))
	wf.Spec = c.WorkflowSpec
	_, _, faults := compile(wf, cfg, lib, purpose)
	for _, f := range faults {
		if rest, inSpec := strings.CutPrefix(f.Path, "spec"); f.Source == (Ref{}) && inSpec {
			f.Path = "spec.workflowSpec" + rest
		} else if f.Source == (Ref{}) && strings.HasPrefix(f.Path, "metadata") {
			continue
		}
		moved = append(moved, f)
	}
	return moved
}
