package view

import (
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/lipgloss"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/api"
)

func TestWhyKeepsEveryTextAsText(t *testing.T) {
	const text = "a\x1b]0;title\a\u202e\n$(b)'"
	delay, warning := controller.Delay{Node: text, Stage: "lock", Cause: text}, &controller.Warning{Reason: text, Message: text}
	e := controller.Explanation{
		Namespace: text, Name: text, UID: text, Phase: api.Phase(text), Message: text, Unread: text, Delays: []controller.Delay{delay},
		Waits: []controller.Wait{{Node: text, Cause: text, Until: text, Warning: warning}},
		Failures: []controller.Failure{{
			Node: text, Message: text, Meaning: text, Attempts: 1, AttemptsOf: text, GaveUp: text, NeverRan: &delay, Warning: warning, Pod: text, Host: text,
			LastLines: []string{text}, Log: &controller.FailureLog{Container: text, Artifact: text, Key: text},
		}},
		PassedOver: []controller.Failure{{Node: text, Message: text}},
		Retry:      &controller.Rerun{Client: "argo", Again: []string{text}, Then: []string{text}},
	}
	lines := NewTheme(lipgloss.NewRenderer(io.Discard)).Why(e, text, time.Time{})
	for _, line := range lines {
		if strings.ContainsFunc(line, needsQuoting) {
			t.Errorf("the terminal is sent %q", line)
		}
	}
	const word = `'a\x1b]0;title\a\u202e\n$(b)'\'''`
	if last := lines[len(lines)-1]; !strings.HasSuffix(last, "argo retry -n "+word+" "+word) {
		t.Errorf("the command to copy is %s", last)
	}
}

func TestWhyStaysShortForManyDifferentWaits(t *testing.T) {
	e := controller.Explanation{Phase: api.Running}
	for i := range 10000 {
		e.Waits = append(e.Waits, controller.Wait{Cause: "cause " + strconv.Itoa(i)})
	}
	lines := NewTheme(lipgloss.NewRenderer(io.Discard)).Why(e, "", time.Now())
	if last := lines[len(lines)-1]; len(lines) > 100 || !strings.Contains(last, "and 9980 more waits") {
		t.Errorf("there are %d lines, of which the last is %q", len(lines), last)
	}
}
