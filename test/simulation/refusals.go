package simulation

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

// tellWithin is how long a write may be refused before its user must have been told.
const tellWithin = 4 * time.Second

// refusals follows the workflows whose writes are being refused.
type refusals struct {
	streaks map[*story]streak
	// eventLost says that an Event did not reach the API server. Events are not sent twice.
	eventLost bool
}

// A streak is the refusals that one term of a replica has met with for one version of a workflow.
type streak struct {
	replica     string
	since, last time.Time
}

// forget ends a replica's streaks, as a new term does.
func (r refusals) forget(replica string) {
	maps.DeleteFunc(r.streaks, func(_ *story, s streak) bool { return s.replica == replica })
}

// noteRefusal checks, once a workflow's writes have been refused for a while, that its user can read why.
func (w *world) noteRefusal(s *story, replica, words string) {
	now, run := time.Now(), w.webhook.streaks[s]
	if run.replica != replica || now.Sub(run.last) > 2*tellWithin {
		run = streak{replica: replica, since: now}
	}
	run.last = now
	w.webhook.streaks[s] = run
	switch {
	case now.Sub(run.since) < tellWithin || now.Sub(w.troubleEnds) < tellWithin || s.removed || s.forged:
	case s.shows(words):
		w.Counts[refusalsShown]++
	case !w.webhook.eventLost:
		w.fail(refusalsAreShown, "for %s the %s of %s has been refused with %q, and no message or Event says so", now.Sub(run.since), w.plan.Webhook.Write, s.key(), words)
	}
}

func (s *story) shows(words string) bool {
	messages := append([]string{s.wf.Status.Message}, s.events...)
	for _, n := range s.wf.Status.Nodes {
		messages = append(messages, n.Message)
	}
	return slices.ContainsFunc(messages, func(message string) bool { return strings.Contains(message, words) })
}

func (w *world) eventSent(c apimodel.Change) {
	event := c.After.(*corev1.Event)
	if s := w.stories[event.InvolvedObject.UID]; s != nil && event.Namespace == s.wf.Namespace {
		s.events = append(s.events, event.Message)
	}
}
