package simulation

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

const (
	cronName   = "cron"
	cronPeriod = 2 * time.Second
	// cronSlots is how many slots are decided before the user suspends or deletes the CronWorkflow.
	cronSlots = 2
)

// A timetable is all that has happened to the run's CronWorkflow.
type timetable struct {
	policy           string
	created, decided time.Time
	skipped          []skip
	// started holds the workflow that was let run for each slot, by its name.
	started          map[string]*story
	closing, removed bool
}

type skip struct {
	From, To time.Time
	Reason   string
}

// planCron submits a CronWorkflow. With no history, a slot's name is soon free for a late request to take again.
func (w *world) planCron() {
	w.cron = &timetable{policy: pick(w.dice, "Allow", "Allow", "Forbid", "Replace"), started: map[string]*story{}}
	history := pick(w.dice, 0, 0, 1)
	text := fmt.Appendf(nil, `{"metadata":{"namespace":%q,"name":%q},"spec":{"schedules":["@every %s"],"concurrencyPolicy":%q,`+
		`"successfulJobsHistoryLimit":%d,"failedJobsHistoryLimit":%[5]d,"workflowSpec":%s}}`,
		namespace, cronName, cronPeriod, w.cron.policy, history, oneStep)
	w.after(w.between(time.Millisecond, time.Second), func() { w.create(administrator, apimodel.CronWorkflows, text) })
}

func (w *world) cronChanged(c apimodel.Change) {
	t := w.cron
	if t.removed = c.After == nil; t.removed {
		return
	}
	annotations := c.After.GetAnnotations()
	decided, _ := time.Parse(time.RFC3339, annotations[api.AnnotationDecided]) // There is none at first.
	if decided.Before(t.decided) {
		w.fail(oneForEachSlot, "the slots were decided until %s, and now until %s", t.decided, decided)
	}
	t.created, t.decided, t.skipped = c.After.GetCreationTimestamp().Time, decided, nil
	if text := annotations[api.AnnotationSkipped]; text != "" {
		w.must(nil, json.Unmarshal([]byte(text), &t.skipped))
	}
	for _, s := range t.skipped {
		if s.Reason != "Suspended" && (s.Reason != "Forbidden" || t.policy != "Forbid") {
			w.fail(oneForEachSlot, "slot %s was skipped as %s", s.From, s.Reason)
		}
	}
	if !t.closing && decided.Sub(t.created) >= cronSlots*cronPeriod {
		t.closing = true
		w.after(w.between(time.Millisecond, cronPeriod), func() { w.closeCron(c.Key) })
	}
}

func (w *world) closeCron(key apimodel.Key) {
	if w.chance(20) {
		w.must(nil, w.api.Delete(administrator, key, metav1.DeleteOptions{}))
	} else {
		w.must(w.api.Patch(administrator, key, types.MergePatchType, []byte(`{"spec":{"suspend":true}}`)))
	}
}

func (s *story) isScheduled() bool { return s.wf.Labels[api.LabelCronWorkflow] != "" }

// checkScheduled judges a version of a CronWorkflow's workflow.
func (w *world) checkScheduled(s *story) {
	t, name := w.cron, s.wf.Name
	switch earlier := t.started[name]; {
	case s.wf.Labels[api.LabelHeld] != "":
		if s.wf.Status.Phase != "" {
			w.fail(oneForEachSlot, "%s runs while it is held", name)
		}
	case earlier == nil:
		for other, o := range t.started {
			if t.policy == "Forbid" && !o.over() || t.policy == "Replace" && other < name && !o.over() && !o.controls.halted() {
				w.fail(oneForEachSlot, "%s was started beside another under the policy %s", name, t.policy)
			}
		}
		t.started[name] = s
		w.Counts[slotsStarted]++
	case earlier != s:
		w.fail(oneForEachSlot, "a second workflow %s was started", name)
	}
}

// outstanding names a slot that has neither a workflow nor a reason, or has both.
func (t *timetable) outstanding() string {
	switch {
	case t == nil || t.removed:
		return ""
	case !t.closing:
		return "the CronWorkflow has decided only until " + t.decided.String()
	}
	for slot := t.created.Add(cronPeriod); !slot.After(t.decided); slot = slot.Add(cronPeriod) {
		skipped := slices.ContainsFunc(t.skipped, func(s skip) bool { return !slot.Before(s.From) && !slot.After(s.To) })
		if started := t.started[cronName+"-"+strconv.FormatInt(slot.Unix(), 10)] != nil; started == skipped {
			return fmt.Sprintf("slot %s has started: %t, and been skipped: %t", slot, started, skipped)
		}
	}
	return ""
}
