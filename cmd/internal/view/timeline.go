package view

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/controller/timeline"
)

const (
	// pipeWidth is the width of a timeline's rows where any width would do.
	pipeWidth = 100
	// maxTimelineWidth keeps a bar near its name on a very wide terminal.
	maxTimelineWidth = 160
	tookWidth        = 7
	// tickWidth is the least room for a label of the axis.
	tickWidth = 9
)

// A glyph draws a stage. Its character tells it without colour too.
type glyph struct {
	character string
	colour    lipgloss.Color
}

var glyphs = map[string]glyph{
	timeline.Queued: {".", yellow}, timeline.Lock: {"L", yellow}, timeline.Quota: {"Q", yellow}, timeline.Waiting: {"W", yellow},
	timeline.Scheduling: {"S", magenta}, timeline.Pulling: {"P", cyan}, timeline.Starting: {">", cyan},
	timeline.Running: {"█", blue}, timeline.Suspended: {"Z", yellow}, timeline.Backoff: {"B", magenta},
	breakdown.Retry: {"R", red}, breakdown.Unknown: {"▒", ""}, breakdown.Between: {"─", ""},
}

// levels draw how many of a fold's steps were running, from none to the most.
var levels = []rune("┄▁▂▃▄▅▆▇")

// Timeline draws where a run's time went, and then some of its rows.
func (t Theme) Timeline(run *breakdown.Run, rows []breakdown.Row, width int) []string {
	s := &sheet{Theme: t, width: width}
	wf := run.Workflow
	s.add("", t.bold(Brief(wf.Namespace+"/"+wf.Name))+" "+t.phase(briefPhase(wf.Status.Phase))+" "+run.Headline()+
		", from "+run.Root.Start.UTC().Format(time.RFC3339))
	for _, note := range slices.Concat([]string{wf.Status.Message}, run.Caveats()) {
		s.add("  ", Brief(note))
	}
	if slices.ContainsFunc(rows, func(r breakdown.Row) bool { return r.Fold != nil }) {
		s.failures(run)
	}
	s.shares(run)
	s.longestWaits(run)
	if len(rows) > 0 {
		newChart(s, run, rows).draw(rows)
	}
	return s.lines
}

// failures names the first few, which are hard to find among the rows of a large run.
func (s *sheet) failures(run *breakdown.Run) {
	failures, more := run.FirstFailures()
	for i, b := range failures {
		if i == 0 {
			s.heading("What failed")
		}
		s.add("  ", strings.TrimSuffix(s.bold(Brief(b.Who()))+" after "+breakdown.Spell(b.Took())+": "+Brief(b.Remark()), ": "))
	}
	s.more("  ", more, "later failures")
}

func (s *sheet) shares(run *breakdown.Run) {
	for i, share := range run.Shares() {
		if i == 0 {
			s.heading("Where the time went, along the critical path")
		}
		part := float64(share.Took) / float64(run.Root.Took())
		s.row(fmt.Sprintf("  %-13s %*s %3.0f%%  %s", breakdown.Title(share.Stage), tookWidth, breakdown.Spell(share.Took), 100*part,
			s.repeat(glyphs[share.Stage], max(int(part*float64(min(s.width-30, 40))), 1))))
	}
}

func (s *sheet) longestWaits(run *breakdown.Run) {
	waits, more := run.LongestWaits()
	for i, w := range waits {
		if i == 0 {
			s.heading("Longest waits")
		}
		s.add("  ", strings.TrimSuffix(s.bold(breakdown.Title(w.Name)+" "+breakdown.Spell(w.Took()))+": "+Brief(w.Cause), ": "))
		s.add("    ", Brief(w.Extent()))
	}
	s.more("  ", more, "other causes")
}

func (s *sheet) repeat(g glyph, n int) string {
	if g.colour == "" {
		return strings.Repeat(cmp.Or(g.character, " "), n)
	}
	return s.paint(g.colour, strings.Repeat(g.character, n))
}

// A chart draws rows against the axis of time.
type chart struct {
	*sheet
	run *breakdown.Run
	// These are the widths of the first column and the last.
	names, track int
}

func newChart(s *sheet, run *breakdown.Run, rows []breakdown.Row) chart {
	width := min(s.width, maxTimelineWidth)
	if s.width == Unlimited.Width {
		width = pipeWidth
	}
	c := chart{sheet: s, run: run}
	for _, r := range rows {
		c.names = max(c.names, len(indentOf(r))+4+lipgloss.Width(Brief(r.Label)))
	}
	c.names = min(c.names, width*2/5)
	c.track = max(width-c.names-tookWidth-2, 1)
	return c
}

func indentOf(r breakdown.Row) string { return strings.Repeat(" ", min(r.Depth, maxIndent)) }

func (c chart) draw(rows []breakdown.Row) {
	c.heading("Nodes, with * on the critical path")
	axis := ""
	for _, tick := range breakdown.Ticks(c.run.Root.Took(), c.track/tickWidth) {
		if label, at := "|"+breakdown.Spell(tick.At), int(c.column(c.run.Root.Start.Add(tick.At))); at+len(label) <= c.track {
			axis = pad(axis, at) + label
		}
	}
	c.row(pad("", c.names+tookWidth+2) + c.faint(axis))
	drawn := map[string]bool{}
	folded := false
	for _, r := range rows {
		if r.Fold != nil {
			folded = true
			c.line(r, r.Fold.Critical, "…", "", c.load(r.Fold))
			c.add(indentOf(r)+"      ", r.Fold.Summary)
			continue
		}
		segments := r.Bar.Segments()
		for _, s := range segments {
			drawn[s.Name] = true
		}
		c.bar(r, segments)
	}
	var legend []string
	for _, stage := range breakdown.Stages {
		if drawn[stage] {
			legend = append(legend, c.repeat(glyphs[stage], 1)+" "+breakdown.Title(stage))
		}
	}
	if len(legend) > 0 || folded {
		c.row("")
	}
	c.add("", strings.Join(legend, "  "))
	if folded {
		c.add("", "A row with … is folded, and ▂▅▇ is how many of its steps ran at once. --all shows every row.")
	}
}

func (c chart) bar(r breakdown.Row, segments []breakdown.Segment) {
	b := r.Bar
	c.line(r, b.Critical, c.mark(b.Node, time.Time{}), b.Length(), c.cells(b, segments))
	indent := indentOf(r) + "      "
	waits, more := b.Causes()
	for _, w := range waits {
		c.add(indent, breakdown.Title(w.Name)+" "+w.Length()+": "+Brief(w.Cause))
	}
	c.more(indent, more, "other causes")
	if remark := Brief(b.Remark()); remark != "" {
		c.add(indent, c.phase(briefPhase(b.Phase))+": "+remark)
	}
	for _, line := range b.LastLines {
		for part := range strings.SplitSeq(ansi.Hardwrap(LogLine(line), max(c.width-len(indent)-2, 2), true), "\n") {
			c.row(indent + c.faint("| ") + part)
		}
	}
}

func (c chart) line(r breakdown.Row, critical bool, mark, took, track string) {
	lead := "  "
	if critical {
		lead = c.bold("*") + " "
	}
	// A narrow terminal gives up the indent before the name.
	indent := indentOf(r)
	lead += indent[:min(len(indent), c.names/4)] + mark + " "
	name := pad(lead+middle(Brief(r.Label), c.names-lipgloss.Width(lead)), c.names)
	c.row(strings.TrimRight(fmt.Sprintf("%s %*s %s", name, tookWidth, took, track), " "))
}

// middle shortens a name from the middle, since both its step and its item tell it from others.
func middle(name string, width int) string {
	excess := lipgloss.Width(name) - width
	if excess <= 0 {
		return name
	}
	return clip(ansi.Truncate(name, width/2, "")+ansi.TruncateLeft(name, width/2+excess+1, "…"), max(width, 0))
}

func (c chart) column(t time.Time) float64 {
	return float64(c.track) * float64(t.Sub(c.run.Root.Start)) / float64(max(c.run.Root.Took(), 1))
}

// extent returns the cells that a span covers. They are at least one.
func (c chart) extent(start, end time.Time) (first, count int) {
	first = min(int(c.column(start)), c.track-1)
	return first, min(max(int(c.column(end)+0.5), first+1), c.track) - first
}

func (c chart) load(f *breakdown.Fold) string {
	first, count := c.extent(f.Start, f.End)
	cells := make([]rune, count)
	for i, part := range f.Load(count) {
		cells[i] = levels[int(math.Ceil(part*float64(len(levels)-1)))]
	}
	return strings.Repeat(" ", first) + c.paint(blue, string(cells))
}

// cells draws a bar. Each cell shows the segment that takes up most of it.
func (c chart) cells(b *breakdown.Bar, segments []breakdown.Segment) string {
	first, count := c.extent(b.Start, b.End)
	cells := make([]glyph, count)
	taken := make([]float64, len(cells))
	for i := range cells {
		cells[i] = glyphs[breakdown.Between]
	}
	for _, s := range segments {
		from, to := c.column(s.Start)-float64(first), c.column(s.End)-float64(first)
		for i := int(from); i < len(cells) && float64(i) < to; i++ {
			if part := min(to, float64(i+1)) - max(from, float64(i)); part > taken[i] {
				cells[i], taken[i] = glyphs[s.Name], part
			}
		}
	}
	out := strings.Repeat(" ", first)
	for len(cells) > 0 {
		n := 1
		for n < len(cells) && cells[n] == cells[0] {
			n++
		}
		out, cells = out+c.repeat(cells[0], n), cells[n:]
	}
	return out
}
