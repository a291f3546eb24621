package testrun

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/cron"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/internal/clientedit"
)

// maxSkips bounds the scheduled times in a row that may start no workflow.
const maxSkips = 10_000

// A schedule starts the workflows of a CronWorkflow, until it has started as many as the test asks for.
type schedule struct {
	*submission
	offline cron.Offline
	runs    int
	// started has the scheduled time of each workflow, and active those that had not ended at the last turn.
	started []time.Time
	active  []*runner.Workflow
	skips   int
	next    time.Time
	// ended, if not empty, says why it was given up before it had started them all.
	ended string
}

// newSchedule creates the CronWorkflow at the cluster's time.
func newSchedule(sub *submission, runs int, c *runner.Cluster) (*schedule, error) {
	read, err := sub.readCron(c.Now, c.Config)
	return &schedule{submission: sub, offline: cron.Offline{Cron: read}, runs: runs}, err
}

func (sub *submission) readCron(created time.Time, cfg *config.Config) (*plan.Cron, error) {
	object := sub.parts(sub.from.Document)
	object.Generation, object.CreationTimestamp = 1, metav1.NewTime(created)
	read, faults := plan.ReadCron(&object.ObjectMeta, object.Spec, time.UTC, cfg.Settings)
	if faults = faults.Errors(); faults != nil {
		return nil, faults
	}
	return read, nil
}

// whyNoMore says why the schedule has started fewer workflows than were asked for.
func (s *schedule) whyNoMore() string {
	return cmp.Or(s.ended, "its stopStrategy has stopped it, or its schedules name no later time")
}

// turn returns the workflow that is to start now, or nil.
func (s *schedule) turn(c *runner.Cluster) (*runner.Workflow, error) {
	if len(s.started) == s.runs || s.ended != "" {
		s.next = time.Time{}
		return nil, nil
	}
	var workflows []*api.Workflow
	for _, w := range s.active {
		workflows = append(workflows, w.Workflow)
	}
	turn := s.offline.Decide(c.Now, workflows)
	s.active, s.next = slices.DeleteFunc(s.active, (*runner.Workflow).Finished), turn.Next
	if turn.SpecError != "" {
		return nil, errors.New(turn.SpecError)
	}
	for _, skip := range turn.Skipped {
		switch s.skips++; {
		case skip.Reason == cron.SubmissionError:
			return nil, fmt.Errorf("the CronWorkflow cannot start a workflow: %s", skip.Message)
		case skip.Reason == cron.Suspended:
			s.ended, s.next = skip.Message, time.Time{}
		case s.skips >= maxSkips:
			s.ended, s.next = fmt.Sprintf("it has skipped %d scheduled times in a row, the last because %s", maxSkips, skip.Message), time.Time{}
		}
	}
	if turn.Start == nil {
		return nil, nil
	}
	for _, w := range s.active {
		if slices.Contains(turn.Terminate, w.UID) {
			if err := c.Edit(w, func(wf *api.Workflow) error { return clientedit.ShutDown(wf, string(spec.Terminate)) }); err != nil {
				return nil, err
			}
		}
	}
	s.override(turn.Start)
	at, err := time.Parse(time.RFC3339, turn.Start.Annotations[api.AnnotationScheduledTime])
	w := c.Submit(turn.Start)
	s.started, s.active, s.skips = append(s.started, at), append(s.active, w), 0
	return w, err
}
