package view

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/lipgloss"

	"oarlock.dev/oarlock/cmd/internal/compare"
	"oarlock.dev/oarlock/cmd/internal/runtest"
	"oarlock.dev/oarlock/controller/timeline"
)

func badNight() runtest.DAG {
	d := runtest.New("bad")
	d.Spec = json.RawMessage(`{"arguments":{"parameters":[{"name":"day","value":"tuesday"}]},
		"templates":[{"name":"load","script":{"image":"etl:2","source":"set -e\nload --fast\necho done"}}]}`)
	d.Task("extract", 0, runtest.Part{Stage: timeline.Lock, Seconds: 20, Cause: "mutex db"}, runtest.Runs(5))
	d.Fail(d.Task("load", 25, runtest.Part{Stage: timeline.Starting, Seconds: 15, Cause: `secret "key" not found`}, runtest.Runs(10)), "exit code 3")
	return d
}

func goodNight() runtest.DAG {
	d := runtest.New("good")
	d.Spec = json.RawMessage(`{"arguments":{"parameters":[{"name":"day","value":"monday"}]},
		"templates":[{"name":"load","script":{"image":"etl:1","source":"set -e\nload\necho done"}}]}`)
	d.Task("extract", 0, runtest.Runs(5))
	d.Task("load", 5, runtest.Runs(10))
	return d
}

func TestTimeline(t *testing.T) {
	run := badNight().Run()
	run.Failures()[0].LastLines = []string{"  no such table"}
	expect(t, plain.Timeline(run, run.Rows(40), 74), `
team/bad Failed after 50s, with 3 nodes, from 2030-01-02T03:04:00Z

Where the time went, along the critical path
  lock              20s  40%  LLLLLLLLLLLLLLLL
  starting          15s  30%  >>>>>>>>>>>>
  running           15s  30%  ████████████

Longest waits
  lock 20s: mutex db
    extract; 20s on the critical path
  starting 15s: secret "key" not found
    load; 15s on the critical path

Nodes, with * on the critical path
                     |0s       |10s       |20s      |30s       |40s
* ✖ main         50s ─────────────────────────────────────────────────────
*  ✔ extract     25s LLLLLLLLLLLLLLLLLLLLL██████
       lock 20s: mutex db
*  ✖ load        25s                           >>>>>>>>>>>>>>>>███████████
       starting 15s: secret "key" not found
       Failed: exit code 3
       |   no such table

L lock  > starting  █ running`)
}

func TestDiff(t *testing.T) {
	expect(t, plain.Diff(compare.Runs(compare.Side{Run: goodNight().Run()}, compare.Side{Run: badNight().Run()}), false, 80), `
Before team/good Succeeded, 15s from 2030-01-02T03:04:00Z
After  team/bad Failed, 50s from 2030-01-02T03:04:00Z

It took 35s longer
  +20s     extract, lock: 0s → 20s
           mutex db
  +15s     load, starting: 0s → 15s
           secret "key" not found

Steps
  load: 1 succeeded → 1 failed
    exit code 3

Parameters
  day: monday → tuesday

Images
  load: etl:1 → etl:2

Templates
  load.script.source:
    - load
    + load --fast

The same in both: inputs of steps, settings.`)
}

func TestALargeTimelineFitsAnyTerminal(t *testing.T) {
	run := runtest.FanOut(10000).Run()
	for _, width := range []int{1, 10, 40, 80, 300} {
		lines := plain.Timeline(run, run.Rows(40), width)
		if wide := slices.IndexFunc(lines, func(line string) bool { return lipgloss.Width(line) > width }); wide >= 0 {
			t.Errorf("%q is wider than %d", lines[wide], width)
		}
		text := strings.Join(lines, "\n")
		if width >= 80 && (len(lines) > 50 || !strings.Contains(text, "exit code 3") || !strings.Contains(text, "the registry is slow")) {
			t.Error(text)
		}
	}
}

func TestADiffShowsWhereLongValuesDiffer(t *testing.T) {
	long := strings.Repeat("é", 2000)
	r := compare.Report{Parameters: []compare.Change{{Name: "config", Before: new(long + "old" + long), After: new(long + "new" + long)}}}
	if text := strings.Join(plain.Diff(r, false, Unlimited.Width), "\n"); !strings.Contains(text, "éoldé") || !strings.Contains(text, "énewé") || len(text) > 2000 {
		t.Error(text)
	}
}

func TestTimelinesAndDiffsStayText(t *testing.T) {
	run := runtest.HostileRun()
	report := compare.Runs(compare.Side{Run: goodNight().Run()}, compare.Side{Run: run})
	report.Parameters = []compare.Change{
		{Name: runtest.Hostile, Before: new(runtest.Hostile), After: new(runtest.Hostile + "\n" + runtest.Hostile)},
		{Name: runtest.Hostile, After: new(strings.ReplaceAll(runtest.Hostile, "\n", ""))},
	}
	for _, width := range []int{60, Unlimited.Width} {
		lines := slices.Concat(plain.Timeline(run, run.AllRows(), width), plain.Timeline(run, run.Rows(1), width), plain.Diff(report, true, width))
		for _, line := range lines {
			acts := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) }
			if strings.ContainsFunc(line, acts) || !utf8.ValidString(line) || strings.HasPrefix(line, "forged") {
				t.Errorf("%q", line)
			}
		}
		if text := strings.Join(lines, "\n"); !strings.Contains(text, `\x1b[2J`) || !strings.Contains(text, `\u202e`) {
			t.Error(text)
		}
	}
}

func TestADiffAddsUpSmallDifferences(t *testing.T) {
	chain := func(name string, starting float64, steps int) compare.Side {
		d := runtest.New(name)
		for i := range steps {
			d.Task(fmt.Sprint("step-", i), float64(i)*(starting+2), runtest.Part{Stage: timeline.Starting, Seconds: starting}, runtest.Runs(2))
		}
		return compare.Side{Run: d.Run()}
	}
	expect(t, plain.Diff(compare.Runs(chain("a", 0, 1001), chain("b", 0.5, 1000)), false, 80)[3:6], `
It took 8m18s longer
  -2s      step-1000, running: 2s → 0s (did not run)
  +8m20s   1000 other steps, starting`)
}

func TestAFoldedTimelineBeginsWithWhatFailed(t *testing.T) {
	run := runtest.FanOut(1000).Run()
	expect(t, plain.Timeline(run, run.Rows(40), 80)[2:4], `
What failed
  work(7) after 7s: main: Error (exit code 3)`)
}
