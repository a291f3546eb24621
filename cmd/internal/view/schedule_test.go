package view

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/api"
)

func TestSchedule(t *testing.T) {
	s := controller.Schedule{
		Namespace: "ns", Name: "nightly", Schedules: []string{"0 2 * * *"}, Timezone: "UTC", State: "Broken", Broken: true, Next: now.Add(time.Hour),
		Causes:  []controller.ScheduleCause{{Reason: "SpecError", Message: "no template", Broken: true, Since: start, Until: "it is mended"}},
		LastRun: &controller.ScheduleRun{Name: "nightly-1", Scheduled: start, Phase: api.Failed, Message: "exit code 1"},
		Skipped: []controller.ScheduleSkip{{From: start, To: now, Reason: "Missed", Message: "too late"}},
	}
	want := []string{
		"ns/nightly CronWorkflow Broken",
		"  SpecError: no template",
		"    since 2026-01-01T00:00:00Z (1m05s ago)",
		"    until it is mended",
		"  schedule 0 2 * * * in UTC",
		"  last run nightly-1 of 2026-01-01T00:00:00Z (1m05s ago), Failed: exit code 1",
		"  skipped  2026-01-01T00:00:00Z to 2026-01-01T00:01:05Z, Missed: too late",
		"  next     2026-01-01T01:01:05Z (in 1h00m)",
	}
	if diff := cmp.Diff(want, plain.Schedule(s, now)); diff != "" {
		t.Error(diff)
	}
}

func TestSchedulesChainsAndDeadlocksShowTextAsText(t *testing.T) {
	const x = "\x1b[2J\a\r\nforged"
	links := []controller.LockLink{
		{Lock: x, Holder: controller.Holder{Namespace: x, Workflow: x, Node: x}, WaitsFor: x}, {Doing: x}, {Doing: x, Since: start},
	}
	stuck := &controller.Deadlock{Links: links, Remedy: x, Advice: x}
	lines := plain.Schedule(controller.Schedule{
		Namespace: x, Name: x, Schedules: []string{x}, Timezone: x, State: x, Replica: x, Shard: x, Active: []string{x, x},
		Causes:  []controller.ScheduleCause{{Reason: x, Message: x, Until: x}},
		LastRun: &controller.ScheduleRun{Name: x, Phase: x, Message: x}, Skipped: []controller.ScheduleSkip{{Reason: x, Message: x}},
	}, now)
	lines = append(lines, plain.Lock(&controller.Lock{Name: x, Deadlock: stuck}, now)...)
	text := strings.Join(append(lines, place(controller.Place{Lock: x, Chain: links, Deadlock: stuck})), "\n")
	if strings.ContainsAny(text, "\x1b\a\r") || strings.Contains(text, "\nforged") {
		t.Errorf("%q has control characters", text)
	}
}
