package cron

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// The phases and condition types of a CronWorkflow.
const (
	phaseActive  = "Active"
	phaseStopped = "Stopped"

	specError       = "SpecError"
	submissionError = "SubmissionError"
)

// maxSkips bounds the spans of skipped times that a CronWorkflow remembers.
const maxSkips = 20

// Reason says why a scheduled time started no workflow.
type Reason string

// The reasons. docs/reference/cron.md explains them.
const (
	Missed          Reason = "Missed"
	Suspended       Reason = "Suspended"
	Forbidden       Reason = "Forbidden"
	WhenFalse       Reason = "WhenFalse"
	NameTaken       Reason = "NameTaken"
	SpecError       Reason = specError
	SubmissionError Reason = submissionError
)

// Intended reports whether the spec asked for the skip.
func (r Reason) Intended() bool { return r.isTemporary() || r == WhenFalse }

// isTemporary reports whether the obstacle may go away while a scheduled time waits for it.
func (r Reason) isTemporary() bool { return r == Suspended || r == Forbidden }

// Skip is a span of scheduled times that were all skipped for one reason.
type Skip struct {
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	Reason  Reason    `json:"reason"`
	Message string    `json:"message"`
}

// status is a CronWorkflow's status. No field has omitempty, so as a merge patch it also removes what has gone.
type status struct {
	Active            []corev1.ObjectReference `json:"active"`
	LastScheduledTime metav1.Time              `json:"lastScheduledTime"`
	Conditions        []api.Condition          `json:"conditions"`
	Succeeded         int64                    `json:"succeeded"`
	Failed            int64                    `json:"failed"`
	Phase             string                   `json:"phase"`
}

// record is all that the controller keeps in a CronWorkflow.
type record struct {
	status
	// schedule is the text of the schedules that decided refers to.
	schedule string
	// Every scheduled time up to decided has been started or skipped. It never goes back.
	decided time.Time
	skips   []Skip
}

// decode returns a CronWorkflow's spec and record. It ignores what it cannot read, which the next commit replaces.
func decode(o *store.Object) (spec json.RawMessage, r record) {
	var parts struct{ Spec, Status json.RawMessage }
	_ = json.Unmarshal(o.JSON, &parts)
	_ = json.Unmarshal(parts.Status, &r.status)
	// Anybody may have written the list, and a workflow that is on it twice would be counted twice.
	listed := map[types.UID]bool{}
	r.Active = slices.DeleteFunc(r.Active, func(ref corev1.ObjectReference) bool {
		again := listed[ref.UID]
		listed[ref.UID] = true
		return again
	})
	_ = json.Unmarshal([]byte(o.Annotations[api.AnnotationSkipped]), &r.skips)
	r.skips = r.skips[max(0, len(r.skips)-maxSkips):]
	r.schedule = o.Annotations[api.AnnotationLastSchedule]
	r.decided, _ = time.Parse(time.RFC3339, o.Annotations[api.AnnotationDecided])
	r.advance(r.LastScheduledTime.Time)
	if o.Labels[api.LabelCronCompleted] == "true" {
		r.Phase = phaseStopped
	}
	return parts.Spec, r
}

// clone returns a copy that later changes to r do not touch.
func (r record) clone() record {
	r.Active, r.Conditions, r.skips = slices.Clone(r.Active), slices.Clone(r.Conditions), slices.Clone(r.skips)
	return r
}

func (r record) equal(other record) bool { return reflect.DeepEqual(r, other) }

// change returns the record as a patch of an object that has the given annotations.
func (r *record) change(annotations map[string]string) store.Change {
	next := map[string]string{}
	maps.Copy(next, annotations)
	next[api.AnnotationLastSchedule], next[api.AnnotationDecided] = r.schedule, r.decided.Format(time.RFC3339)
	change := store.Change{Status: r.status, Annotations: map[string]*string{
		api.AnnotationLastSchedule: new(next[api.AnnotationLastSchedule]),
		api.AnnotationDecided:      new(next[api.AnnotationDecided]),
		api.AnnotationSkipped:      nil,
	}}
	// The skips are only for people, so the oldest make room where the annotations are nearly full.
	for skips := r.skips; len(skips) > 0; skips = skips[1:] {
		text, _ := json.Marshal(skips) // Only a year past 9999 could fail.
		next[api.AnnotationSkipped] = string(text)
		if validation.ValidateAnnotationsSize(next) == nil {
			change.Annotations[api.AnnotationSkipped] = new(string(text))
			break
		}
	}
	if r.stopped() {
		change.Labels = map[string]*string{api.LabelCronCompleted: new("true")}
	}
	return change
}

func (r *record) stopped() bool { return r.Phase == phaseStopped }

// advance moves decided forward, and never back.
func (r *record) advance(to time.Time) {
	if to.After(r.decided) {
		r.decided = to.UTC().Truncate(time.Second)
	}
}

// activeIndex returns a workflow's index in the active list, or -1.
func (r *record) activeIndex(uid types.UID) int {
	return slices.IndexFunc(r.Active, func(ref corev1.ObjectReference) bool { return ref.UID == uid })
}

func (r *record) isActive(uid types.UID) bool { return r.activeIndex(uid) >= 0 }

// isUnlisted reports whether a workflow runs without being on the active list, as one does that a person submitted or retried.
func (r *record) isUnlisted(c child) bool { return !c.held && !c.finished() && !r.isActive(c.key.UID) }

// addSkip records a span as skipped and decided. It extends the last span if s follows right after it for the same reason.
func (r *record) addSkip(s Skip) {
	if n := len(r.skips); n > 0 && r.skips[n-1].Reason == s.Reason && r.skips[n-1].To.Equal(r.decided) {
		s.From, r.skips = r.skips[n-1].From, r.skips[:n-1]
	}
	r.skips = append(r.skips, s)
	r.skips = r.skips[max(0, len(r.skips)-maxSkips):]
	r.advance(s.To)
}

// setCondition sets a condition, or removes it if the message is empty. It reports whether the message is new.
func (r *record) setCondition(kind, message string) bool {
	i := slices.IndexFunc(r.Conditions, func(c api.Condition) bool { return c.Type == kind })
	if i < 0 && message == "" || i >= 0 && r.Conditions[i].Message == message {
		return false
	}
	if i >= 0 {
		r.Conditions = slices.Delete(r.Conditions, i, i+1)
	}
	if message != "" {
		r.Conditions = append(r.Conditions, api.Condition{Type: kind, Status: metav1.ConditionTrue, Message: message})
	}
	return true
}
