package view

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/charmbracelet/lipgloss"
	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/api"
)

var (
	plain = NewTheme(lipgloss.NewRenderer(io.Discard))
	start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	now   = start.Add(65 * time.Second)
)

// builder makes a workflow named wf, whose nodes' IDs are their names.
type builder struct{ *api.Workflow }

func build(phase api.Phase) builder {
	b := builder{&api.Workflow{Status: api.Status{Phase: phase, StartedAt: metav1.NewTime(start), Nodes: map[string]*api.Node{}}}}
	b.Name, b.Labels, b.Annotations = "wf", map[string]string{api.LabelShard: "7"}, map[string]string{api.AnnotationReplica: "replica-2"}
	b.add("", "", "wf", api.TypeDAG, phase)
	return b
}

func (b builder) add(boundary, after, name string, kind api.NodeType, phase api.Phase) *api.Node {
	n := &api.Node{ID: name, Name: name, DisplayName: strings.TrimPrefix(name, boundary+"."), BoundaryID: boundary, Type: kind, Phase: phase, StartedAt: metav1.NewTime(start)}
	if phase.Finished() {
		n.FinishedAt = metav1.NewTime(start.Add(2 * time.Second))
	}
	if before := b.Status.Nodes[after]; before != nil {
		before.Children = append(before.Children, name)
	}
	b.Status.Nodes[name] = n
	return n
}

func expect(t *testing.T, got []string, want string) {
	t.Helper()
	if diff := cmp.Diff(strings.TrimPrefix(want, "\n"), strings.Join(got, "\n")); diff != "" {
		t.Error(diff)
	}
}

func TestFinal(t *testing.T) {
	b := build(api.Failed)
	b.add("wf", "wf", "wf.z", api.TypeRetry, api.Succeeded)
	b.add("wf", "wf.z", "wf.z(0)", api.TypePod, api.Failed).Message = "exit\ncode 1"
	b.add("wf", "wf.z", "wf.z(1)", api.TypePod, api.Succeeded)
	b.add("wf", "wf.z(1)", "wf.loop", api.TypeTaskGroup, api.Succeeded)
	b.add("wf", "wf.loop", "wf.loop(10:b)", api.TypePod, api.Succeeded)
	b.add("wf", "wf.loop", "wf.loop(2:a)", api.TypeSteps, api.Succeeded)
	b.add("wf.loop(2:a)", "wf.loop(2:a)", "wf.loop(2:a)[0]", api.TypeStepGroup, api.Succeeded)
	b.add("wf.loop(2:a)", "wf.loop(2:a)[0]", "wf.loop(2:a).in", api.TypeSkipped, api.Skipped)
	b.add("", "", "wf.onExit", api.TypePod, api.Error)
	b.Status.Message = "it broke"
	b.Status.Outputs = &api.Outputs{Parameters: []api.Parameter{{Name: "poem", Value: new(api.Text("one\ntwo"))}}}
	expect(t, plain.Final(NewOutline(b.Workflow), Unlimited, now), `
✖ wf                 2s
├ ✔ z                2s
│ ├ ✖ z(0)           2s  exit code 1
│ └ ✔ z(1)           2s
└ ✔ loop             2s
  ├ ✔ loop(2:a)      2s
  │ └ ○ in
  └ ✔ loop(10:b)     2s
! wf.onExit          2s

Outputs
  poem: one
        two

wf Failed after 1m05s, on replica-2, shard 7
it broke`)
}

func fanOut() builder {
	b := build(api.Running)
	b.Status.Progress = "500/1000"
	b.add("wf", "wf", "wf.a", api.TypeTaskGroup, api.Running)
	for i := range 1000 {
		b.add("wf", "wf.a", fmt.Sprintf("wf.a(%d:x)", i), api.TypePod, api.Succeeded)
	}
	b.Status.Nodes["wf.a(700:x)"].Phase = api.Failed
	b.Status.Nodes["wf.a(900:x)"].Phase = api.Pending
	return b
}

func TestLiveShowsWhatMattersMost(t *testing.T) {
	expect(t, plain.Live(NewOutline(fanOut().Workflow), Size{80, 6}, now), `
⠋ wf            1m05s
└ ⠋ a           1m05s
  ├ ✖ a(700:x)     2s
  └ ◷ a(900:x)     2s
… and 998 succeeded
Running ━━━━━━━━━━────────── 500/1000  1m05s · replica-2, shard 7`)
}

func TestLiveFitsAnyWindow(t *testing.T) {
	b := fanOut()
	name := "wf"
	for range 100 {
		name = b.add(name, name, name+".深い\tstep", api.TypeDAG, api.Running).Name
	}
	b.add(name, name, name+".leaf", api.TypePod, api.Running).Message = strings.Repeat("長い", 500)
	outline := NewOutline(b.Workflow)
	for _, room := range []Size{{1, 1}, {10, 2}, {20, 3}, {79, 16}, {200, 300}} {
		lines := plain.Live(outline, room, now)
		if width := lipgloss.Width(strings.Join(lines, "\n")); len(lines) > room.Height || width > room.Width {
			t.Errorf("%v: drew %d by %d", room, width, len(lines))
		}
		if room.Height > 10 && !strings.Contains(strings.Join(lines, ""), "leaf") {
			t.Errorf("%v: the running step is out of sight", room)
		}
	}
}

func TestMalformedGraphIsDrawn(t *testing.T) {
	b := build(api.Running)
	b.add("missing", "wf", "orphan", api.TypePod, api.Running).Children = []string{"wf", "gone"}
	b.add("self", "", "self", api.TypePod, api.Running)
	if lines := plain.Live(NewOutline(b.Workflow), Size{80, 24}, now); len(lines) != 3 {
		t.Errorf("got %q", lines)
	}
}

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		"plain\ttext, né 深":            "plain\ttext, né 深",
		"\x1b[1;31mred\x1b[0m":         "red",
		"\x1b]0;title\a\x1b[2J":        `\x1b]0;title\a\x1b[2J`,
		"\x1b\x1b[0m[2J":               `\x1b[2J`,
		"a\rb\n\x7f\u009b\x9b\u202e":   `a\rb\n\x7f\u009b\x9b\u202e`,
		"\x1b]unterminated keeps text": `\x1b]unterminated keeps text`,
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %q", text, got)
		}
	}
}

func TestNoEscapeGetsThrough(t *testing.T) {
	const bad = "\x1b[2J\u009b\r\a"
	b := build(bad)
	n := b.add("wf", "wf", "wf."+bad, api.TypePod, bad)
	n.Message, n.PodIP, n.Daemoned = bad, bad, true
	b.add("wf", "wf", "wf.other", api.TypePod, bad)
	b.Name, b.Status.Message, b.Annotations[api.AnnotationReplica] = bad, bad, bad
	b.Status.Outputs = &api.Outputs{Result: new(bad), Parameters: []api.Parameter{{Name: bad, Value: new(api.Text(bad))}}}
	outline := NewOutline(b.Workflow)
	for _, line := range slices.Concat(
		plain.Live(outline, Size{200, 3}, now), plain.Final(outline, Unlimited, now), Events(nil, b.Workflow),
		[]string{plain.LogPrefix(bad, bad, bad), plain.Note(bad), ShellWord(bad)},
		plain.Question(Question{Subject: bad, Name: bad, Description: bad, Choices: []string{bad}, Default: new(bad), Typed: bad}, 200),
		plain.Why(controller.Explanation{Name: bad, Phase: bad, Message: bad, Waits: []controller.Wait{{Node: bad, Cause: bad, Until: bad}}}, bad, now),
	) {
		if strings.ContainsFunc(line, unicode.IsControl) {
			t.Errorf("%q", line)
		}
	}
}

func TestLabel(t *testing.T) {
	for name, want := range map[string]string{
		"wf":                          "wf",
		"wf(1)":                       "wf(1)",
		"wf.onExit":                   "onExit",
		"wf[0].test[1].unit(2:linux)": "test.unit(2:linux)",

		"wf.copy(0:" + strings.Repeat("x", 99) + ")(1)": "copy(0:xxxxxxxxxxxxxxxx…)(1)",
		"wf" + strings.Repeat("[0].again", 99):          "…ain.again.again.again.again.again.again",
	} {
		if got := Label("wf", name); got != want {
			t.Errorf("Label(%q) = %q", name, got)
		}
	}
}

func TestEvents(t *testing.T) {
	before, after := build(api.Running), build(api.Running)
	for _, b := range []builder{before, after} {
		b.add("wf", "wf", "wf.same", api.TypePod, api.Running)
	}
	before.add("wf", "wf", "wf.z", api.TypePod, api.Running)
	after.add("wf", "wf", "wf.z", api.TypePod, api.Failed).Message = "exit code 1"
	after.add("wf", "wf.z", "wf.group", api.TypeTaskGroup, api.Running)
	after.add("wf", "wf.group", "wf.group(0:a)", api.TypePod, api.Pending)
	expect(t, Events(before.Status.Nodes, after.Workflow), `
z: Failed after 2s: exit code 1
group(0:a): Pending`)
}

func TestWhy(t *testing.T) {
	e := controller.Explanation{Namespace: "default", Name: "wf", Phase: api.Running}
	for i := range 5 {
		e.Waits = append(e.Waits, controller.Wait{Node: fmt.Sprint("a", i), Cause: "quota is full", Until: "it has room", Since: now.Add(-time.Duration(i) * time.Hour)})
	}
	e.Waits = append(e.Waits, controller.Wait{Cause: "it is suspended", Until: "it is resumed"})
	expect(t, plain.Why(e, "on r, shard 1", now), `
default/wf Running, on r, shard 1
  a0, a1, a2 and 2 more: quota is full
    since 2025-12-31T20:01:05Z (4h00m ago)
    until it has room
  the workflow: it is suspended
    until it is resumed`)
}
