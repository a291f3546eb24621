package breakdown

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/timeline"
)

// A Fold stands for the nodes inside one row that have no row of their own.
type Fold struct {
	// Rows are those that it hides. None of them is a fold.
	Rows       []Row
	Start, End time.Time
	// Critical says that some of them are on the critical path.
	Critical bool
	// Summary counts their steps by phase, and gives the spread of their times.
	Summary string

	// changes are in the order of time. peak is the most steps that ran at once.
	changes []change
	peak    int
}

// foldOf also returns how many steps the fold has. If it has only groups, they count as its steps.
func foldOf(rows []Row) (*Fold, int) {
	f := &Fold{Rows: rows, Start: rows[0].Bar.Start, End: rows[0].Bar.End}
	anyWorks := slices.ContainsFunc(rows, func(row Row) bool { return row.Bar.Works() })
	phases := Phases{}
	var times []time.Duration
	for _, row := range rows {
		b := row.Bar
		f.Start, f.End, f.Critical = earlier(f.Start, b.Start), later(f.End, b.End), f.Critical || b.Critical
		if b.Works() || !anyWorks {
			phases.Add(b.Phase)
			times = append(times, b.Took())
		}
	}
	slices.Sort(times)
	shortest, median, longest := Spell(times[0]), Spell(times[len(times)/2]), Spell(times[len(times)-1])
	f.Summary = fmt.Sprintf("%s; %s to %s, median %s", phases, shortest, longest, median)
	switch {
	case len(times) == 1:
		f.Summary = fmt.Sprintf("%s; %s", phases, longest)
	case shortest == longest:
		f.Summary = fmt.Sprintf("%s; %s each", phases, longest)
	}
	if f.measure(); f.peak > 1 {
		f.Summary += fmt.Sprintf("; up to %d at once", f.peak)
	}
	return f, len(times)
}

// active are the stages in which a step counts as running here, since it no longer waits for its turn.
var active = []string{timeline.Pulling, timeline.Starting, timeline.Running, timeline.Suspended, Unknown}

// A change is a step beginning to run, or stopping.
type change struct {
	at time.Time
	by int
}

func (f *Fold) measure() {
	for _, row := range f.Rows {
		for _, s := range row.Bar.Segments() {
			if slices.Contains(active, s.Name) {
				f.changes = append(f.changes, change{s.Start, 1}, change{s.End, -1})
			}
		}
	}
	slices.SortFunc(f.changes, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), a.by-b.by) })
	running := 0
	for _, c := range f.changes {
		running += c.by
		f.peak = max(f.peak, running)
	}
}

// Load divides the fold's span into equal parts. For each it returns the most steps that ran at once, where 1 is the
// most at any time.
func (f *Fold) Load(parts int) []float64 {
	load := make([]float64, parts)
	changes, running := f.changes, 0
	for i := range load {
		end := f.Start.Add(time.Duration(float64(f.End.Sub(f.Start)) * float64(i+1) / float64(parts)))
		most := running
		for ; len(changes) > 0 && changes[0].at.Before(end); changes = changes[1:] {
			running += changes[0].by
			most = max(most, running)
		}
		load[i] = float64(most) / float64(max(f.peak, 1))
	}
	return load
}
