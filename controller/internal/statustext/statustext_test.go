package statustext_test

import (
	"fmt"
	"maps"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

func TestNamesParseBackIntoTheirParts(t *testing.T) {
	step := statustext.MemberName(statustext.GroupName("wf", 3), "build")
	item := statustext.ItemName(step, 1, "os:(linux).x")
	attempt := statustext.AttemptName(item, 2)
	for _, c := range []struct{ got, want string }{
		{attempt, "wf[3].build(1:os:linux.x)(2)"},
		{statustext.DisplayName("wf", attempt), "build(1:os:linux.x)(2)"},
		{statustext.MemberOf("wf", attempt), "build"},
		{fmt.Sprint(statustext.GroupOf("wf", attempt)), "wf[3]true"},
		{fmt.Sprint(statustext.GroupOf("wf", "wf.build(0:a)")), "wf.buildtrue"},
		{fmt.Sprint(statustext.Number(step, item), statustext.Number(item, attempt), statustext.Number("wf", step)), "1 2 -1"},
		{fmt.Sprint(statustext.RetryOf(statustext.MemberName(attempt, "main"))), item + "true"},
		{fmt.Sprint(statustext.ParseAttempt(attempt)), item + "true"},
		{fmt.Sprint(statustext.ParseAttempt(item)), "false"},
		{fmt.Sprint(statustext.ParseHook(statustext.ExitHookName(step))), step + "true"},
		{fmt.Sprint(statustext.ParseHook(statustext.HookName(step, "alert"))), step + "true"},
		{fmt.Sprint(statustext.Encloses(step, item), statustext.Encloses(step, step+"er")), "true false"},
		{fmt.Sprint(maps.Collect(statustext.AttemptsIn("wf(1).a(0:x)(4)", 9))), "map[wf:1 wf(1).a(0:x):4]"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

// Running workflows hold these texts, so none of them may change.
func TestStoredMessagesAreReadBack(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{statustext.WaitingForPod.With("queued"), statustext.PodQueued.Message()},
		{statustext.HoldUp("Waiting to create pod: exceeded quota"), "exceeded quota"},
		{statustext.HoldUp("Waiting to create pod: queued"), ""},
		{statustext.Stopping.Detail("Stopping: the daemon is no longer needed"), statustext.DaemonDismissed.Message()},
		{statustext.UngateRefused.With("denied"), "SchedulingGated: cannot remove " + api.SchedulingGate + ": denied"},
		{fmt.Sprint(statustext.CannotCompletePod.Is("Cannot release pod p: no"), statustext.CannotStopPod.Is("Cannot start pod")), "true false"},
		{fmt.Sprint(statustext.RepeatsRefusal("gated: no", "Cannot start pod p: no"), statustext.RepeatsRefusal("", "p: no")), "true false"},
		{statustext.NewPendingReason("", "ErrImagePull: no such image"), "ErrImagePull"},
		{statustext.NewPendingReason("ErrImagePull: slow", "ErrImagePull: no such image"), ""},
		{fmt.Sprint(statustext.IsLasting("ErrImagePull: x"), statustext.IsLasting("PodInitializing")), "true false"},
		{fmt.Sprint(statustext.IsTransient("read: i/o timeout", ""), statustext.IsTransient("exit 1", "")), "true false"},
		{fmt.Sprint(statustext.ReservedFor("l", "Waiting for l lock: "+statustext.Reservation("l", "ns/wf"))), "nswftrue"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
