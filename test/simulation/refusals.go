package simulation

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/internal/apimodel"
)

// tellWithin is how long a write may keep being refused before the workflow's user must have been told.
const tellWithin = 4 * time.Second

// refusals follows the workflows whose writes are being refused.
type refusals struct {
	streaks map[*workflowHistory]streak
	// eventLost says that an Event did not reach the API server. Events are not sent twice.
	eventLost bool
}

// A streak is a series of refusals that one term of a replica got for one version of a workflow.
type streak struct {
	replica     string
	since, last time.Time
}

// forget ends a replica's streaks. It is called when the replica's terms change.
func (r refusals) forget(replica string) {
	maps.DeleteFunc(r.streaks, func(_ *workflowHistory, s streak) bool { return s.replica == replica })
}

// noteRefusal records a refusal. Once they have gone on for a while, it checks that a message or an Event gives the reason.
func (w *world) noteRefusal(wh *workflowHistory, replica, words string) {
	now, run := time.Now(), w.webhook.streaks[wh]
	if run.replica != replica || now.Sub(run.last) > 2*tellWithin {
		run = streak{replica: replica, since: now}
	}
	run.last = now
	w.webhook.streaks[wh] = run
	switch {
	case now.Sub(run.since) < tellWithin || now.Sub(w.troubleEnds) < tellWithin || wh.removed || wh.forged:
	case wh.shows(words):
		w.Counts[refusalsShown]++
	case !w.webhook.eventLost:
		w.fail(refusalsAreShown, "for %s the %s of %s has been refused with %q, and no message or Event says so",
			now.Sub(run.since), w.plan.Webhook.Write, wh.key(), words)
	}
}

func (wh *workflowHistory) shows(words string) bool {
	messages := append([]string{wh.wf.Status.Message}, wh.events...)
	for _, n := range wh.wf.Status.Nodes {
		messages = append(messages, n.Message)
	}
	return slices.ContainsFunc(messages, func(message string) bool { return strings.Contains(message, words) })
}

func (w *world) eventSent(c apimodel.Change) {
	event := c.After.(*corev1.Event)
	if wh := w.workflows[event.InvolvedObject.UID]; wh != nil && event.Namespace == wh.wf.Namespace {
		wh.events = append(wh.events, event.Message)
	}
}
