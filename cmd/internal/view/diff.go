package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/lipgloss"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/cmd/internal/compare"
	"oarlock.dev/oarlock/controller/timeline"
)

const (
	// maxEntries is how many entries each list of a diff shows, unless all are asked for.
	maxEntries = 12
	// maxDetails is how many causes, or changed lines, one entry shows.
	maxDetails = 5
	// maxInline is the longest pair of values that share a line.
	maxInline = 120
	// leadIn is how many bytes of a long line are kept before its first difference.
	leadIn = 40
)

type diffSheet struct {
	*sheet
	all bool
}

// Diff draws how two runs differ. Unless all is set, it cuts long lists short.
func (t Theme) Diff(r compare.Report, all bool, width int) []string {
	s := diffSheet{&sheet{Theme: t, width: width}, all}
	s.run("Before", r.Before)
	s.run("After ", r.After)
	for _, caveat := range r.Caveats {
		s.add("  ", Brief(caveat))
	}
	s.time(r)
	s.outcomes(r.Steps)
	var same []string
	for _, list := range []struct {
		title   string
		changes []compare.Change
	}{{"Parameters", r.Parameters}, {"Inputs of steps", r.Inputs}, {"Images", r.Images}, {"Templates", r.Templates}, {"Settings", r.Settings}} {
		if len(list.changes) == 0 {
			same = append(same, strings.ToLower(list.title))
			continue
		}
		s.heading(list.title)
		each(s, "  ", list.changes, maxEntries, "other changes", s.change)
	}
	if len(same) > 0 {
		s.row("")
		s.add("", "The same in both: "+strings.Join(same, ", ")+".")
	}
	return s.lines
}

// each draws the first of a list, and counts the others.
func each[T any](s diffSheet, indent string, list []T, limit int, others string, draw func(T)) {
	if s.all {
		limit = len(list)
	}
	for _, entry := range list[:min(len(list), limit)] {
		draw(entry)
	}
	s.more(indent, len(list)-limit, others+", which --all shows")
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func spell(seconds float64) string { return breakdown.Spell(duration(seconds)) }

func noticeable(seconds float64) bool { return breakdown.Noticeable(duration(seconds)) }

func (s diffSheet) run(side string, h breakdown.Header) {
	s.add("", fmt.Sprintf("%s %s %s, %s from %s", side, s.bold(Brief(h.Namespace+"/"+h.Name)), s.phase(briefPhase(h.Phase)),
		spell(h.Seconds), h.Start.Format(time.RFC3339)))
	s.add("  ", Brief(h.Message))
}

func (s diffSheet) time(r compare.Report) {
	took := "It took "
	if !r.After.Phase.Finished() {
		took = "So far it has taken "
	}
	switch {
	case r.ExtraSeconds > 0:
		s.heading(took + spell(r.ExtraSeconds) + " longer")
	case r.ExtraSeconds < 0:
		s.heading(took + spell(-r.ExtraSeconds) + " less")
	default:
		s.heading(took + "the same time")
	}
	critical := slices.DeleteFunc(slices.Clone(r.Time), func(d compare.Difference) bool { return !d.Critical })
	shown, others := s.pick(critical)
	lines := len(s.lines)
	s.differences(shown, r.Steps)
	s.remainder(others, r.OtherSeconds)
	if len(s.lines) == lines {
		s.add("  ", "No step on the critical path differs by more than a second.")
	}
	aside := slices.DeleteFunc(slices.Clone(r.Time), func(d compare.Difference) bool { return d.Critical || !s.all && !noticeable(d.ExtraSeconds) })
	if shown, others = s.pick(aside); len(shown) > 0 {
		s.heading("Beside the critical path")
		s.differences(shown, r.Steps)
		s.more("  ", len(others), "smaller differences, which --all shows")
	}
}

// pick returns the differences that get a line of their own, and the others. They come with the largest first.
func (s diffSheet) pick(all []compare.Difference) (shown, others []compare.Difference) {
	if s.all {
		return all, nil
	}
	for _, d := range all {
		if noticeable(d.ExtraSeconds) {
			shown = append(shown, d)
		} else {
			others = append(others, d)
		}
	}
	if len(shown) <= maxEntries {
		return shown, others
	}
	// A wait with a cause stays in view, however many steps have changed by more.
	slices.SortStableFunc(shown[maxEntries/2:], func(a, b compare.Difference) int { return min(len(b.Causes), 1) - min(len(a.Causes), 1) })
	return shown[:maxEntries], append(others, shown[maxEntries:]...)
}

// remainder adds up by stage what has no line of its own, since many small differences can be most of the extra time.
func (s diffSheet) remainder(others []compare.Difference, rest float64) {
	seconds, steps := map[string]float64{}, map[string]int{}
	for _, d := range others {
		seconds[d.Stage] += d.ExtraSeconds
		steps[d.Stage]++
	}
	for _, stage := range breakdown.Stages {
		switch {
		case !noticeable(seconds[stage]):
			rest += seconds[stage]
		case steps[stage] == 1:
			s.extra(seconds[stage], "1 other step"+stageOf(stage, true))
		default:
			s.extra(seconds[stage], fmt.Sprintf("%d other steps%s", steps[stage], stageOf(stage, true)))
		}
	}
	if noticeable(rest) {
		s.extra(rest, "everything else")
	}
}

func (s diffSheet) extra(seconds float64, text string) {
	amount := s.paint(green, spell(seconds))
	if seconds > 0 {
		amount = s.paint(red, "+"+spell(seconds))
	}
	s.add("  ", pad(amount, 8)+" "+text)
}

// stageOf returns the words that follow a step's name, or the workflow's.
func stageOf(stage string, ofStep bool) string {
	switch {
	case stage == breakdown.Unknown:
		return ""
	case stage == breakdown.Between && ofStep:
		return ", before starting"
	}
	return ", " + breakdown.Title(stage)
}

func (s diffSheet) differences(all []compare.Difference, steps []compare.Outcome) {
	const indent = "           "
	absent := map[string]string{}
	for _, o := range steps {
		switch {
		case len(o.Before) == 0:
			absent[o.Step] = " (did not run before)"
		case len(o.After) == 0:
			absent[o.Step] = " (did not run)"
		}
	}
	for _, d := range all {
		note := absent[d.Step]
		switch {
		case note != "" || max(d.BeforeCount, d.AfterCount) < 2 || d.Stage == breakdown.Between || d.Stage == timeline.Backoff:
		case d.BeforeCount == d.AfterCount:
			note = fmt.Sprintf(" (%d in a row)", d.AfterCount)
		default:
			note = fmt.Sprintf(" (%d → %d in a row)", d.BeforeCount, d.AfterCount)
		}
		s.extra(d.ExtraSeconds, fmt.Sprintf("%s%s: %s → %s%s", s.bold(cmp.Or(Brief(d.Step), "the workflow")), stageOf(d.Stage, d.Step != ""),
			spell(d.BeforeSeconds), spell(d.AfterSeconds), note))
		each(s, indent, d.Causes, maxDetails, "other causes", func(c compare.Cause) {
			if len(d.Causes) > 1 {
				c.Cause = spell(c.Seconds) + ": " + c.Cause
			}
			s.add(indent, Brief(c.Cause))
		})
	}
}

func (s diffSheet) outcomes(steps []compare.Outcome) {
	if len(steps) > 0 {
		s.heading("Steps")
	}
	each(s, "  ", steps, maxEntries, "other steps", func(o compare.Outcome) {
		s.add("  ", s.bold(Brief(o.Step))+": "+cmp.Or(o.Before.String(), "did not run")+" → "+cmp.Or(o.After.String(), "did not run"))
		s.add("    ", Brief(o.Message))
	})
}

func (s diffSheet) change(c compare.Change) {
	name := s.bold(Brief(c.Name)) + ":"
	before, after := valueOf(c.Before), valueOf(c.After)
	if !strings.Contains(before+after, "\n") && (len(before)+len(after) <= maxInline || c.Before == nil || c.After == nil) {
		s.add("  ", name+" "+LogLine(before)+" → "+LogLine(after))
		return
	}
	s.add("  ", name)
	removed, added := changedLines(before, after)
	s.quote(red, "- ", removed)
	s.quote(green, "+ ", added)
}

func (s diffSheet) quote(colour lipgloss.Color, mark string, lines []string) {
	each(s, "    ", lines, maxDetails, "other lines", func(line string) { s.add("    ", s.paint(colour, mark)+LogLine(line)) })
}

// valueOf quotes a value whose ends could not be seen.
func valueOf(value *string) string {
	switch {
	case value == nil:
		return "(none)"
	case *value == "" || !strings.Contains(*value, "\n") && strings.TrimSpace(*value) != *value:
		return `"` + *value + `"`
	}
	return *value
}

// changedLines returns the lines that only one text has. If they have only moved, it returns all from the first that
// differs to the last.
func changedLines(before, after string) (removed, added []string) {
	a, b := strings.Split(before, "\n"), strings.Split(after, "\n")
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	if removed, added = lacking(a, b), lacking(b, a); len(removed)+len(added) == 0 {
		return a, b
	}
	if len(removed) == 1 && len(added) == 1 {
		removed[0], added[0] = fromDifference(removed[0], added[0])
	}
	return removed, added
}

// lacking returns those of the lines that others has fewer of.
func lacking(lines, others []string) (only []string) {
	count := map[string]int{}
	for _, line := range others {
		count[line]++
	}
	for _, line := range lines {
		if count[line]--; count[line] < 0 {
			only = append(only, line)
		}
	}
	return only
}

// fromDifference drops a long start that two lines share, so that shortening them does not hide where they differ.
func fromDifference(a, b string) (string, string) {
	shared := 0
	for shared < min(len(a), len(b)) && a[shared] == b[shared] {
		shared++
	}
	if shared < maxInline {
		return a, b
	}
	from := shared - leadIn
	for from < shared && !utf8.RuneStart(a[from]) {
		from++
	}
	return "…" + a[from:], "…" + b[from:]
}
