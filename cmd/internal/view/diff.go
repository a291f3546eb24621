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
	}{{"Parameters", r.Parameters}, {"Images", r.Images}, {"Templates", r.Templates}, {"Settings", r.Settings}} {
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

func signed(seconds float64) string {
	if seconds > 0 {
		return "+" + spell(seconds)
	}
	return spell(seconds)
}

func noticeable(seconds float64) bool { return duration(seconds).Abs() >= breakdown.Noticeable }

func (s diffSheet) run(side string, h breakdown.Header) {
	s.add("", fmt.Sprintf("%s %s %s, %s from %s", side, s.bold(Brief(h.Namespace+"/"+h.Name)), s.phase(briefPhase(h.Phase)),
		spell(h.Seconds), h.Start.Format(time.RFC3339)))
	s.add("  ", Brief(h.Message))
}

func (s diffSheet) time(r compare.Report) {
	var critical, aside []compare.Difference
	rest := r.OtherSeconds
	for _, d := range r.Time {
		switch shown := s.all || noticeable(d.ExtraSeconds); {
		case shown && d.Critical:
			critical = append(critical, d)
		case shown:
			aside = append(aside, d)
		case d.Critical:
			rest += d.ExtraSeconds
		}
	}
	switch {
	case r.ExtraSeconds > 0:
		s.heading("It took " + spell(r.ExtraSeconds) + " longer")
	case r.ExtraSeconds < 0:
		s.heading("It took " + spell(-r.ExtraSeconds) + " less")
	default:
		s.heading("It took the same time")
	}
	if len(critical) == 0 {
		s.add("  ", "No step on the critical path differs by a second.")
	}
	s.differences(critical)
	if len(critical) > 0 && noticeable(rest) {
		s.add("  ", fmt.Sprintf("%-8s everything else", signed(rest)))
	}
	if len(aside) > 0 {
		s.heading("Beside the critical path")
		s.differences(aside)
	}
}

func (s diffSheet) differences(all []compare.Difference) {
	const indent = "           "
	// A wait with a cause stays in view, however many steps have changed by more.
	if len(all) > maxEntries && !s.all {
		late := slices.Clone(all[maxEntries/2:])
		slices.SortStableFunc(late, func(a, b compare.Difference) int { return min(len(b.Causes), 1) - min(len(a.Causes), 1) })
		all = slices.Concat(all[:maxEntries/2], late)
	}
	each(s, "  ", all, maxEntries, "smaller differences", func(d compare.Difference) {
		colour, stage := red, ", "+breakdown.Title(d.Stage)
		if d.ExtraSeconds < 0 {
			colour = green
		}
		switch {
		case d.Stage == breakdown.Unknown:
			stage = ""
		case d.Stage == breakdown.Between && d.Step != "":
			stage = ", before it began"
		}
		s.add("  ", fmt.Sprintf("%s %s%s: %s → %s", pad(s.paint(colour, signed(d.ExtraSeconds)), 8), s.bold(cmp.Or(Brief(d.Step), "the workflow")),
			stage, spell(d.BeforeSeconds), spell(d.AfterSeconds)))
		each(s, indent, d.Causes, maxDetails, "other causes", func(c compare.Cause) {
			if len(d.Causes) > 1 {
				c.Cause = spell(c.Seconds) + ": " + c.Cause
			}
			s.add(indent, Brief(c.Cause))
		})
	})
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
