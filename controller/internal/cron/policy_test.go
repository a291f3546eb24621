package cron

import (
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestAWorkflowBearsArgosMarks(t *testing.T) {
	w := newWorld(t, "timezone: Asia/Tokyo, workflowMetadata: {labels: {l: v}, annotations: {a: v}, finalizers: [example.com/f]}")
	w.newOwner().at(1, 0)
	wf, r := w.child(1), w.record()
	if !maps.Equal(wf.Labels, map[string]string{"l": "v", api.LabelCronWorkflow: w.key.Name}) ||
		len(wf.Finalizers) != 1 || parentOf(wf) != w.key ||
		!maps.Equal(wf.Annotations, map[string]string{"a": "v", api.AnnotationScheduledTime: w.hour(1).Format(time.RFC3339)}) {
		t.Errorf("%s", wf.JSON)
	}
	if r.schedule != "CRON_TZ=Asia/Tokyo @every 1h" || r.Phase != phaseActive || !r.LastScheduledTime.Time.Equal(w.hour(1)) ||
		!r.isActive(wf.UID) {
		t.Errorf("%+v", r)
	}
}

func TestLateScheduledTimes(t *testing.T) {
	for name, c := range map[string]struct {
		fields          string
		owned           bool
		late            time.Duration
		children, skips string
	}{
		"after a hand-over":           {"", false, 59 * time.Second, "3", "1-2:Missed"},
		"after an outage":             {"", false, time.Minute, "", "1-3:Missed"},
		"with a deadline of zero":     {"startingDeadlineSeconds: 0", false, 5 * time.Second, "3", "1-2:Missed"},
		"within the deadline":         {"startingDeadlineSeconds: 9999", false, 30 * time.Minute, "3", "1-2:Missed"},
		"past the deadline":           {"startingDeadlineSeconds: 10", false, 10 * time.Second, "", "1-3:Missed"},
		"behind an owner that's busy": {"startingDeadlineSeconds: 10", true, 5 * time.Minute, "3", "1-2:Missed"},
		"behind one that is stuck":    {"", true, maxBacklog, "", "1-3:Missed"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.fields)
			if !c.owned {
				w.now = w.hour(3).Add(c.late)
			}
			w.newOwner().at(3, c.late)
			w.expect(c.children, c.skips)
		})
	}
}

func TestABacklogSurvivesAHandOver(t *testing.T) {
	for name, c := range map[string]struct{ fields, children, skips string }{
		"with no deadline":  {"", "3", "1-2:Missed"},
		"past the deadline": {"startingDeadlineSeconds: 10", "", "1-3:Missed"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.fields)
			w.now = w.hour(3).Add(5 * time.Minute)
			heir := w.newOwner()
			heir.UpSince = w.zero
			heir.at(3, 5*time.Minute)
			w.expect(c.children, c.skips)
		})
	}
}

func TestAHandOverLosesNoTimeOfAFastSchedule(t *testing.T) {
	w := newWorld(t, "schedules: ['@every 2s']")
	w.now = w.zero.Add(7 * time.Second)
	w.newOwner().reconcile()
	if got := len(w.list().Items); got != 3 {
		t.Errorf("%d workflows, want 3", got)
	}
}

func TestANewScheduleCatchesNothingUp(t *testing.T) {
	w := newWorld(t, "schedules: ['@every 100h'], startingDeadlineSeconds: 9999")
	o := w.newOwner()
	o.reconcile()
	w.edit("schedules: ['@every 1h']")
	o.at(2, time.Second)
	o.at(3, 0)
	w.expect("3", "")
}

func TestArgosRecordIsCarriedOn(t *testing.T) {
	w := newWorld(t, "startingDeadlineSeconds: 600")
	must(kube.Patch(t.Context(), store.CronWorkflows, w.key, store.Change{
		Annotations: map[string]*string{api.AnnotationLastSchedule: new("@every 1h")},
		Status:      status{LastScheduledTime: metav1.NewTime(w.hour(1)), Succeeded: 7},
	}))
	// Argo had made the next workflow, and not yet recorded it.
	written, _ := decode(w.cron())
	cron, _ := plan.ReadCron(&w.cron().ObjectMeta, written, time.UTC, config.Settings{})
	must(kube.CreateWorkflow(t.Context(), w.key.Namespace, must(json.Marshal(cron.Workflow(w.hour(2))))))
	o := w.newOwner()
	o.at(2, 5*time.Minute)
	w.finish(2, api.Succeeded)
	o.at(3, 0)
	if w.expect("2 3", ""); w.record().Succeeded != 8 {
		t.Errorf("%+v", w.record())
	}
}

func TestForbid(t *testing.T) {
	w := newWorld(t, "concurrencyPolicy: Forbid")
	o := w.newOwner()
	for hour := 1; hour <= 3; hour++ {
		o.at(hour, 0)
	}
	w.finish(1, api.Succeeded)
	// The watch has not told of that.
	w.now = w.hour(4)
	o.reconcile()
	w.expect("1 4", "2-3:Forbidden")
}

func TestAScheduledTimeWaitsOutAnObstacleUntilItsDeadline(t *testing.T) {
	w := newWorld(t, "suspend: true, startingDeadlineSeconds: 600")
	o := w.newOwner()
	if next := o.at(1, 0); !next.Equal(w.hour(1).Add(10 * time.Minute)) {
		t.Errorf("the next reconcile is at %s", next)
	}
	o.at(1, 10*time.Minute)
	o.at(2, 0)
	w.edit("suspend: false")
	o.at(2, 9*time.Minute)
	w.expect("2", "1-1:Suspended")
}

func TestReplaceTerminatesWhatRunsWhereverItsOwnerStops(t *testing.T) {
	w := newWorld(t, "concurrencyPolicy: Replace")
	o := w.newOwner()
	o.at(1, 0)
	o.cutAt = o.writes + 3
	o.at(2, 0)
	w.expect("1 2(held)", "")
	w.newOwner().reconcile()
	w.expect("1 2", "")
	terminated := func(n int) bool { return strings.Contains(string(w.child(n).JSON), `"shutdown":"Terminate"`) }
	if !terminated(1) || terminated(2) {
		t.Errorf("%s\n%s", w.child(1).JSON, w.child(2).JSON)
	}
}

func TestWhen(t *testing.T) {
	w := newWorld(t, `when: "{{= cronworkflow.lastScheduledTime == nil || (now() - cronworkflow.lastScheduledTime).Hours() > 2 &&`+
		` cronworkflow.lastScheduledTime.Unix() > 0 }} && '{{cronworkflow.labels.team}}' == 'a' && {{cronworkflow.failed}} == 0"`)
	o := w.newOwner()
	for hour := 1; hour <= 4; hour++ {
		o.at(hour, 0)
	}
	w.expect("1 4", "2-3:WhenFalse")
}

func TestStopStrategy(t *testing.T) {
	w := newWorld(t, "stopStrategy: {expression: cronworkflow.succeeded == 1}")
	o := w.newOwner()
	o.at(1, 0)
	o.at(2, 0)
	w.finish(1, api.Succeeded)
	w.finish(2, api.Succeeded)
	next := o.at(3, 0)
	if w.expect("1 2", ""); !next.IsZero() || w.record().Succeeded != 2 || w.cron().Labels[api.LabelCronCompleted] != "true" {
		t.Errorf("next reconcile at %s: %s", next, w.cron().JSON)
	}
}

func TestHistoryKeepsWhatFinishedLastAndWhatAwaitsTheArchive(t *testing.T) {
	w := newWorld(t, "successfulJobsHistoryLimit: 1")
	o := w.newOwner()
	for hour := 1; hour <= 5; hour++ {
		o.at(hour, 0)
	}
	for _, hour := range []int{5, 4, 3, 2, 1} {
		w.now = w.now.Add(time.Second)
		w.finish(hour, map[int]api.Phase{1: api.Succeeded, 2: api.Error, 3: api.Succeeded, 4: api.Failed, 5: api.Succeeded}[hour])
	}
	w.label(5, map[string]*string{api.LabelArchiving: new(api.ArchivePending)})
	o.look().reconcile()
	w.expect("1 2 5", "")
	w.label(5, map[string]*string{api.LabelArchiving: new(api.ArchiveDone)})
	o.look().reconcile()
	if w.expect("1 2", ""); w.record().Succeeded != 3 || w.record().Failed != 2 {
		t.Errorf("%+v", w.record())
	}
}

func TestFaultsAreConditionsUntilTheyAreMended(t *testing.T) {
	for _, c := range []struct {
		fields, mend, says string
		reason             Reason
		failed             int64
	}{
		{"workflowSpec: {workflowTemplateRef: {name: none}}", "workflowSpec: {workflowTemplateRef: null, entrypoint: a, templates: [{name: a, suspend: {}}]}", `"none" not found`, SpecError, 0},
		{"concurrencyPolicy: 5", "concurrencyPolicy: null", "spec.concurrencyPolicy", SpecError, 0},
		{"stopStrategy: {expression: cronworkflow.name}", "stopStrategy: null", "stopping condition", SpecError, 0},
		{"when: 1 +", "when: null", "run policy error", SubmissionError, 1},
		{"workflowMetadata: {labels: {a: b c}}", "workflowMetadata: null", "Failed to submit Workflow", SubmissionError, 1},
	} {
		t.Run(c.fields, func(t *testing.T) {
			w := newWorld(t, c.fields)
			o := w.newOwner()
			o.at(1, 0)
			if r := w.record(); len(r.Conditions) != 1 || r.Conditions[0].Type != string(c.reason) ||
				!strings.Contains(r.Conditions[0].Message, c.says) || r.Failed != c.failed {
				t.Fatalf("%+v", r)
			}
			w.edit(c.mend)
			o.at(2, 0)
			if w.expect("2", "1-1:"+string(c.reason)); len(w.record().Conditions) > 0 {
				t.Errorf("%+v", w.record())
			}
		})
	}
}

func TestAnUnknownFieldIsAWarningUntilItIsMended(t *testing.T) {
	w := newWorld(t, "retired: true")
	o := w.newOwner()
	o.at(1, 0)
	if r := w.record(); len(r.Conditions) != 1 || r.Conditions[0].Type != api.ConditionSpecWarning ||
		!strings.Contains(r.Conditions[0].Message, "spec.retired") {
		t.Fatalf("%+v", r)
	}
	w.edit("retired: null")
	o.at(2, 0)
	if w.expect("1 2", ""); len(w.record().Conditions) > 0 {
		t.Errorf("%+v", w.record())
	}
}

func TestAnotherWorkflowOfTheSameNameIsLeftAlone(t *testing.T) {
	w := newWorld(t, "")
	cron := plan.Cron{Meta: &metav1.ObjectMeta{Name: w.key.Name}}
	other := cron.Workflow(w.hour(1))
	other.Labels, other.OwnerReferences, other.Spec = nil, nil, []byte("{}")
	must(kube.CreateWorkflow(t.Context(), w.key.Namespace, must(json.Marshal(other))))
	w.newOwner().at(1, 0)
	w.expect("", "1-1:NameTaken")
}

func TestARefusalThatMayPassIsTriedAgainUntilTheDeadline(t *testing.T) {
	w := newWorld(t, "startingDeadlineSeconds: 30")
	o := w.newOwner()
	quota := apierrors.NewForbidden(schema.GroupResource{Resource: "workflows"}, "", errors.New("exceeded quota"))

	o.refusal = quota
	if next := o.at(1, 0); next.IsZero() || next.Sub(w.now) > retryBackoff.Max {
		t.Errorf("refused at %s, it is tried again at %s", w.now, next)
	}
	w.expect("", "")
	o.refusal = nil
	o.at(1, 29*time.Second)
	w.expect("1", "")

	o.refusal = quota
	o.at(2, 29*time.Second)
	w.expect("1", "")
	o.at(2, 30*time.Second)
	w.expect("1", "2-2:SubmissionError")
}
