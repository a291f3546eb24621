package view

import (
	"fmt"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller"
)

// Schedule draws why a CronWorkflow starts no workflow, how its last one went, and when the next is due.
func (t Theme) Schedule(s controller.Schedule, now time.Time) []string {
	lines := []string{t.scheduleHead(s)}
	if len(s.Causes) == 0 {
		lines = append(lines, "  Nothing keeps it from starting workflows.")
	}
	for _, cause := range s.Causes {
		colour := yellow
		if cause.Broken {
			colour = red
		}
		lines = append(lines, "  "+t.paint(colour, cell(cause.Reason))+": "+cell(cause.Message))
		if !cause.Since.IsZero() {
			lines = append(lines, t.detail("since", scheduledTime(cause.Since, now)))
		}
		if cause.Until != "" {
			lines = append(lines, t.detail("until", cell(cause.Until)))
		}
	}
	row := func(label, text string) { lines = append(lines, t.faint("  "+pad(label, len("schedule ")))+text) }
	if len(s.Schedules) > 0 {
		text := cell(strings.Join(s.Schedules, "; "))
		if s.Timezone != "" {
			text += " in " + cell(s.Timezone)
		}
		row("schedule", text)
	}
	row("last run", t.lastRun(s, now))
	if n := len(s.Active); n > 1 || n == 1 && (s.LastRun == nil || s.LastRun.Name != s.Active[0]) {
		row("active", some(s.Active, n))
	}
	for _, skip := range s.Skipped[max(0, len(s.Skipped)-maxNamed):] {
		times := skip.From.UTC().Format(time.RFC3339)
		if skip.To.After(skip.From) {
			times += " to " + skip.To.UTC().Format(time.RFC3339)
		}
		row("skipped", times+", "+cell(skip.Reason)+": "+cell(skip.Message))
	}
	if !s.Next.IsZero() {
		row("next", scheduledTime(s.Next, now))
	}
	return lines
}

func (t Theme) scheduleHead(s controller.Schedule) string {
	colour := cyan
	if s.Broken {
		colour = red
	}
	head := t.bold(cell(s.Namespace+"/"+s.Name)) + " CronWorkflow " + t.paint(colour, cell(s.State))
	if s.Replica != "" {
		head += fmt.Sprintf(", on %s, shard %s", cell(s.Replica), cell(s.Shard))
	}
	return head
}

func (t Theme) lastRun(s controller.Schedule, now time.Time) string {
	run := s.LastRun
	if run == nil {
		return "none"
	}
	text := cell(run.Name) + " of " + scheduledTime(run.Scheduled, now) + ", "
	switch {
	case run.Gone:
		return text + fmt.Sprintf("no longer to be seen; in all, %d succeeded and %d failed", s.Succeeded, s.Failed)
	case run.Message != "":
		return text + t.phase(run.Phase) + ": " + cell(run.Message)
	}
	return text + t.phase(run.Phase)
}

func scheduledTime(at, now time.Time) string {
	if at.After(now) {
		return at.UTC().Format(time.RFC3339) + " (in " + span(at.Sub(now)) + ")"
	}
	return moment(at, now)
}
