package gantt

import (
	"bufio"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller/api"
)

//go:embed page.html
var pageText string

// Rows is about how many rows a page should show before any fold is opened.
const Rows = 80

const (
	// maxIndent leaves a deeply nested node room for its name.
	maxIndent = 12
	maxTicks  = 10
	// loadParts is how finely a fold's load is drawn.
	loadParts = 200
)

// Every string in these types has been cleaned.
type page struct {
	Namespace, Name, Headline, Began string
	Phase                            phase
	Notes                            []string
	Failures                         []row
	MoreFailures                     int
	// Shares divide the critical path by stage. Others are the stages that only rows off the path have.
	Shares, Others []piece
	Waits          []wait
	MoreWaits      int
	Ticks          []piece
	Rows           []row
}

// A phase has a class only if it is a known one, so that a client cannot choose a row's style.
type phase struct{ Text, Class string }

type wait struct{ Stage, Title, Length, Longest, Cause, Extent string }

type row struct {
	Label, Path, Details, Took string
	Phase                      phase
	Indent                     int
	Critical, Works            bool
	Whole                      piece
	Stages                     []piece
	Causes                     []wait
	MoreCauses                 int
	Remark                     string
	LastLines                  []string
	// Only a fold has these. Load is the outline of an SVG path.
	Folded        []row
	Summary, Load string
}

// A piece is a stretch of the time axis. Left and Width are in per cent.
type piece struct {
	Stage, Title, Took string
	Left, Width        string
}

// Write draws a run's page. The rows of a fold are there too, and show when it is opened.
func Write(out io.Writer, run *breakdown.Run, rows []breakdown.Row) error {
	wf := run.Workflow
	d := drawing{start: run.Root.Start, length: max(run.Root.Took(), time.Millisecond), stages: map[string]bool{}}
	p := page{
		Namespace: view.Brief(wf.Namespace), Name: view.Brief(wf.Name), Phase: phaseOf(wf.Status.Phase), Headline: run.Headline(),
		Began: d.start.UTC().Format(time.DateTime + " MST"), Rows: d.rows(rows),
	}
	for _, note := range slices.Concat([]string{wf.Status.Message}, run.Caveats()) {
		if note != "" {
			p.Notes = append(p.Notes, view.Brief(note))
		}
	}
	failures, later := run.FirstFailures()
	for _, b := range failures {
		p.Failures = append(p.Failures, d.bar(b))
	}
	p.MoreFailures = later
	p.Shares, p.Others = d.legend(run)
	waits, more := run.LongestWaits()
	p.Waits, p.MoreWaits = waitsOf(waits), more
	for _, tick := range breakdown.Ticks(d.length, maxTicks) {
		mark := d.piece("", tick.At, tick.Length)
		mark.Title = breakdown.Spell(tick.At)
		p.Ticks = append(p.Ticks, mark)
	}
	buffered := bufio.NewWriter(out)
	return cmp.Or(template.Must(template.New("page").Parse(pageText)).Execute(buffered, p), buffered.Flush())
}

func phaseOf(p api.Phase) phase {
	switch {
	case p == "":
		return phase{Text: "Not started"}
	case p.Finished() || p == api.Running || p == api.Pending:
		return phase{string(p), string(p)}
	}
	return phase{Text: view.Brief(string(p))}
}

func waitsOf(waits []breakdown.Wait) (shown []wait) {
	for _, w := range waits {
		shown = append(shown, wait{
			Stage: w.Name, Title: breakdown.Title(w.Name), Length: w.Length(), Longest: breakdown.Spell(w.Took()),
			Cause: view.Brief(w.Cause), Extent: view.Brief(w.Extent()),
		})
	}
	return shown
}

// A drawing places things on the axis of time, and remembers which stages it has drawn.
type drawing struct {
	start  time.Time
	length time.Duration
	stages map[string]bool
}

func (d drawing) piece(stage string, from, length time.Duration) piece {
	percent := func(part time.Duration) string { return fmt.Sprintf("%.2f", 100*float64(part)/float64(d.length)) }
	return piece{Stage: stage, Title: breakdown.Title(stage), Took: breakdown.Spell(length), Left: percent(from), Width: percent(length)}
}

func (d drawing) legend(run *breakdown.Run) (shares, others []piece) {
	var from time.Duration
	for _, share := range run.Shares() {
		shares, from = append(shares, d.piece(share.Stage, from, share.Took)), from+share.Took
		delete(d.stages, share.Stage)
	}
	for _, stage := range breakdown.Stages {
		if d.stages[stage] {
			others = append(others, d.piece(stage, 0, 0))
		}
	}
	return shares, others
}

func (d drawing) rows(rows []breakdown.Row) []row {
	drawn := make([]row, len(rows))
	for i, r := range rows {
		if r.Fold != nil {
			drawn[i] = d.fold(r.Fold)
		} else {
			drawn[i] = d.bar(r.Bar)
		}
		drawn[i].Label, drawn[i].Indent = view.Brief(r.Label), min(r.Depth, maxIndent)
	}
	return drawn
}

func (d drawing) bar(b *breakdown.Bar) row {
	r := row{
		Path: view.Brief(b.Who()), Details: view.Brief(b.Name), Took: b.Length(), Phase: phaseOf(b.Phase), Critical: b.Critical,
		Whole: d.piece("", b.Start.Sub(d.start), b.Took()), Remark: view.Brief(b.Remark()), Works: b.Works(),
	}
	if b.HostNodeName != "" {
		r.Details += ", on " + view.Brief(b.HostNodeName)
	}
	if b.Message != "" && r.Remark == "" {
		r.Details += "\n" + view.Brief(b.Message)
	}
	for _, s := range b.Segments() {
		r.Stages, d.stages[s.Name] = append(r.Stages, d.piece(s.Name, s.Start.Sub(d.start), s.Took())), true
	}
	causes, more := b.Causes()
	r.Causes, r.MoreCauses = waitsOf(causes), more
	for _, line := range b.LastLines {
		r.LastLines = append(r.LastLines, view.LogLine(line))
	}
	return r
}

func (d drawing) fold(f *breakdown.Fold) row {
	var load strings.Builder
	for i, part := range f.Load(loadParts) {
		fmt.Fprintf(&load, "V%.2fH%d", 1-part, i+1)
	}
	return row{
		Critical: f.Critical, Whole: d.piece("", f.Start.Sub(d.start), f.End.Sub(f.Start)), Folded: d.rows(f.Rows), Summary: f.Summary,
		Load: "M0 1" + load.String() + "V1Z",
	}
}
