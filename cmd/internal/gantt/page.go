package gantt

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/timeline"
)

//go:embed page.html
var pageText string

// maxIndent leaves a deeply nested node room for its name.
const maxIndent = 12

// between names the part of the critical path in which no step is under way.
const between = "between"

type page struct {
	*api.Workflow
	Took, Began string
	// Shares divide the critical path by stage.
	Shares []piece
	Ticks  []piece
	Rows   []row
}

type row struct {
	*api.Node
	Indent   int
	Critical bool
	Whole    piece
	Stages   []piece
}

// A piece is a stretch of the time axis. Left and Width are in per cent.
type piece struct {
	Name, Took, Cause string
	Left, Width       string
}

// Write draws the run as it stands. SeeWorkflow must have been called.
func (c *Chart) Write(out io.Writer, now time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	root := c.tree(now)
	root.markCritical()
	a := axis{start: root.Start, length: max(root.End.Sub(root.Start), time.Millisecond)}
	p := page{
		Workflow: c.workflow, Took: spell(a.length), Began: root.Start.UTC().Format(time.DateTime + " MST"),
		Shares: a.shares(root), Ticks: a.ticks(), Rows: a.rows(nil, root, 0),
	}
	return template.Must(template.New("page").Parse(pageText)).Execute(out, p)
}

type axis struct {
	start  time.Time
	length time.Duration
}

func (a axis) piece(name, cause string, from, length time.Duration) piece {
	percent := func(d time.Duration) string { return fmt.Sprintf("%.3f", 100*float64(d)/float64(a.length)) }
	return piece{Name: name, Cause: cause, Took: spell(length), Left: percent(from), Width: percent(length)}
}

func (a axis) rows(rows []row, outer *bar, depth int) []row {
	for _, b := range outer.inner {
		r := row{
			Node: b.Node, Indent: min(depth, maxIndent), Critical: b.critical,
			Whole: a.piece(cmp.Or(b.DisplayName, b.Name), "", b.Start.Sub(a.start), b.End.Sub(b.Start)),
		}
		if b.Type == api.TypeStepGroup {
			r.Whole.Name = "group " + strings.Trim(r.Whole.Name, "[]")
		}
		for _, stage := range slices.Concat(b.Stages, b.Waits) {
			r.Stages = append(r.Stages, a.piece(stage.Name, stage.Cause, stage.Start.Sub(a.start), stage.End.Sub(stage.Start)))
		}
		rows = a.rows(append(rows, r), b, depth+1)
	}
	return rows
}

// shares adds up the stages along the critical path. They come to the whole run.
func (a axis) shares(root *bar) []piece {
	took := map[string]time.Duration{between: a.length}
	reached := a.start
	var walk func(*bar)
	walk = func(b *bar) {
		for _, stage := range b.Stages {
			// Rounded times can make neighbours overlap.
			if d := min(stage.End.Sub(stage.Start), stage.End.Sub(reached)); d > 0 {
				took[stage.Name], took[between], reached = took[stage.Name]+d, took[between]-d, stage.End
			}
		}
		for _, inner := range b.inner {
			if inner.critical {
				walk(inner)
			}
		}
	}
	walk(root)
	var shares []piece
	var from time.Duration
	for _, name := range []string{timeline.Waiting, timeline.Scheduling, timeline.Starting, timeline.Running, between} {
		shares = append(shares, a.piece(name, "", from, took[name]))
		from += took[name]
	}
	return shares
}

// roundSteps are the intervals of the axis, in milliseconds. Past a day they double.
var roundSteps = []time.Duration{
	2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 10e3, 30e3, 60e3, 120e3, 300e3, 600e3, 1800e3, 3600e3, 7200e3, 21600e3, 86400e3,
}

const maxTicks = 10

func (a axis) ticks() (ticks []piece) {
	step := time.Millisecond
	for i := 0; step*maxTicks < a.length; i++ {
		step *= 2
		if i < len(roundSteps) {
			step = roundSteps[i] * time.Millisecond
		}
	}
	for at := time.Duration(0); at+step/3 < a.length; at += step {
		ticks = append(ticks, a.piece(spell(at), "", at, min(step, a.length-at)))
	}
	return ticks
}

// spell gives a duration to about three digits.
func spell(d time.Duration) string {
	switch {
	case d < time.Second:
		d = d.Round(time.Millisecond)
	case d < time.Minute:
		d = d.Round(10 * time.Millisecond)
	default:
		d = d.Round(time.Second)
	}
	return d.String()
}
