package simulation

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/apimodel"
)

const (
	cronName   = "cron"
	cronPeriod = 2 * time.Second
	// cronTimes is how many scheduled times are decided before the user suspends or deletes the CronWorkflow.
	cronTimes = 2
)

// A cronHistory is everything that has happened to the run's CronWorkflow.
type cronHistory struct {
	policy           string
	created, decided time.Time
	skipped          []skip
	// started holds, by name, the workflow that was allowed to run for each scheduled time.
	started          map[string]*workflowHistory
	closing, removed bool
	// active is the length of status.active.
	active int
}

type skip struct {
	From, To time.Time
	Reason   string
}

// planCron submits a CronWorkflow. With history limits of zero its workflows are soon deleted, so a late request can create
// one again.
func (w *world) planCron() {
	w.cron = &cronHistory{policy: pick(w.random, "Allow", "Allow", "Forbid", "Replace"), started: map[string]*workflowHistory{}}
	history := pick(w.random, 0, 0, 1)
	text := fmt.Appendf(nil, `{"metadata":{"namespace":%q,"name":%q},"spec":{"schedules":["@every %s"],"concurrencyPolicy":%q,`+
		`"successfulJobsHistoryLimit":%d,"failedJobsHistoryLimit":%[5]d,"workflowSpec":%s}}`,
		namespace, cronName, cronPeriod, w.cron.policy, history, oneStep)
	w.after(w.between(time.Millisecond, time.Second), func() { w.create(administrator, apimodel.CronWorkflows, text) })
}

func (w *world) cronChanged(c apimodel.Change) {
	t := w.cron
	t.removed = c.After == nil
	if t.removed {
		return
	}
	annotations := c.After.GetAnnotations()
	decided, _ := time.Parse(time.RFC3339, annotations[api.AnnotationDecided]) // There is none at first.
	if decided.Before(t.decided) {
		w.fail(onePerScheduledTime, "the scheduled times were decided until %s, and now until %s", t.decided, decided)
	}
	t.created, t.decided, t.skipped = c.After.GetCreationTimestamp().Time, decided, nil
	var status struct{ Active []json.RawMessage }
	if text := c.After.(*apimodel.Custom).Fields["status"]; text != nil {
		w.must(nil, json.Unmarshal(text, &status))
	}
	t.active = len(status.Active)
	if text := annotations[api.AnnotationSkipped]; text != "" {
		w.must(nil, json.Unmarshal([]byte(text), &t.skipped))
	}
	for _, s := range t.skipped {
		if s.Reason != "Suspended" && (s.Reason != "Forbidden" || t.policy != "Forbid") {
			w.fail(onePerScheduledTime, "scheduled time %s was skipped as %s", s.From, s.Reason)
		}
	}
	if !t.closing && decided.Sub(t.created) >= cronTimes*cronPeriod {
		t.closing = true
		w.after(w.between(time.Millisecond, cronPeriod), func() { w.closeCron(c.Key) })
	}
}

func (w *world) closeCron(key apimodel.Key) {
	if w.chance(20) {
		w.must(nil, w.api.Delete(administrator, key, metav1.DeleteOptions{}))
	} else {
		w.patch(administrator, key, `{"spec":{"suspend":true}}`)
	}
}

func (wh *workflowHistory) isScheduled() bool { return wh.wf.Labels[api.LabelCronWorkflow] != "" }

// checkScheduled checks a version of a CronWorkflow's workflow.
func (w *world) checkScheduled(wh *workflowHistory) {
	t, name := w.cron, wh.wf.Name
	switch earlier := t.started[name]; {
	case wh.wf.Labels[api.LabelHeld] != "":
		if wh.wf.Status.Phase != "" {
			w.fail(onePerScheduledTime, "%s runs while it is held", name)
		}
	case earlier == nil:
		for other, o := range t.started {
			if t.policy == "Forbid" && !o.over() || t.policy == "Replace" && other < name && !o.over() && !o.controls.isShutDown() {
				w.fail(onePerScheduledTime, "%s was started beside another under the policy %s", name, t.policy)
			}
		}
		t.started[name] = wh
		w.Counts[scheduledStarted]++
	case earlier != wh:
		w.fail(onePerScheduledTime, "a second workflow %s was started", name)
	}
}

// outstanding describes a scheduled time that was neither started nor skipped, or was both.
func (t *cronHistory) outstanding() string {
	switch {
	case t == nil || t.removed:
		return ""
	case !t.closing:
		return "the CronWorkflow has decided only until " + t.decided.String()
	case t.active > 0:
		return "the CronWorkflow still lists a workflow as active"
	}
	for scheduled := t.created.Add(cronPeriod); !scheduled.After(t.decided); scheduled = scheduled.Add(cronPeriod) {
		skipped := slices.ContainsFunc(t.skipped, func(s skip) bool { return !scheduled.Before(s.From) && !scheduled.After(s.To) })
		if started := t.started[cronName+"-"+strconv.FormatInt(scheduled.Unix(), 10)] != nil; started == skipped {
			return fmt.Sprintf("scheduled time %s has started: %t, and been skipped: %t", scheduled, started, skipped)
		}
	}
	return ""
}
