package breakdown

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
)

// Spell gives a duration to two or three digits.
func Spell(d time.Duration) string {
	const day = 24 * time.Hour
	twoUnits := func(large, small time.Duration, format string) string {
		rounded := d.Round(small)
		return strings.TrimSuffix(fmt.Sprintf(format, rounded/large, rounded%large/small), "00"+format[len(format)-1:])
	}
	switch {
	case d < 0:
		return "-" + Spell(d.Abs())
	case d.Round(10*time.Millisecond) < time.Second:
		return d.Round(time.Millisecond).String()
	case d.Round(100*time.Millisecond) < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	case d.Round(time.Second) < time.Hour:
		return twoUnits(time.Minute, time.Second, "%dm%02ds")
	case d.Round(time.Minute) < day:
		return twoUnits(time.Hour, time.Minute, "%dh%02dm")
	}
	return twoUnits(day, time.Hour, "%dd%02dh")
}

// Title is a stage's name for people.
func Title(stage string) string {
	switch stage {
	case Between:
		return "between steps"
	case Unknown:
		return "no detail"
	case Retry:
		return "before retry"
	}
	return stage
}

// Phases counts nodes by phase.
type Phases map[api.Phase]int

// Add counts a node. A phase that a client has made up counts as "Unknown", so that there are only a few.
func (p Phases) Add(phase api.Phase) {
	if !phase.Finished() && phase != api.Pending && phase != api.Running {
		phase = "Unknown"
	}
	p[phase]++
}

// String has the form "2 failed, 8 succeeded".
func (p Phases) String() string {
	var counts []string
	for _, phase := range slices.Sorted(maps.Keys(p)) {
		counts = append(counts, fmt.Sprintf("%d %s", p[phase], strings.ToLower(string(phase))))
	}
	return strings.Join(counts, ", ")
}

// Length is how long the bar took, or why it did not run.
func (b *Bar) Length() string {
	switch {
	case b.Cached():
		return "cached"
	case b.Phase.Finished() && !b.Phase.Completed():
		return strings.ToLower(string(b.Phase))
	}
	return Spell(b.Took())
}

// Length has the form "12s", or "3 times, up to 12s".
func (w Wait) Length() string {
	if w.Count == 1 {
		return Spell(w.Took())
	}
	return fmt.Sprintf("%d times, up to %s", w.Count, Spell(w.Took()))
}

// Extent says who waited, and whether that held the run up.
func (w Wait) Extent() string {
	who := w.Bar.Who()
	if w.Count > 1 {
		who = fmt.Sprintf("%d waits, the longest in %s", w.Count, who)
	}
	switch {
	case w.OnPath == 0:
		return who + "; not on the critical path"
	case w.OnPath > w.Took():
		return who + "; " + Spell(w.OnPath) + " in all on the critical path"
	}
	return who + "; " + Spell(w.OnPath) + " on the critical path"
}

// Headline has the form "after 12s, with 5 nodes". It follows the workflow's phase.
func (r *Run) Headline() string {
	since, nodes := "for", "nodes"
	if r.Root.Phase.Finished() {
		since = "after"
	}
	if len(r.Bars) == 1 {
		nodes = "node"
	}
	return fmt.Sprintf("%s %s, with %d %s", since, Spell(r.Root.Took()), len(r.Bars), nodes)
}

// A Tick is a mark on the axis of time.
type Tick struct{ At, Length time.Duration }

// roundSteps are the intervals of the axis, in milliseconds. Past a day they double.
var roundSteps = []time.Duration{
	2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 10e3, 30e3, 60e3, 120e3, 300e3, 600e3, 1800e3, 3600e3, 7200e3, 21600e3, 86400e3,
}

// Ticks divides a length at round times, into at most limit parts.
func Ticks(length time.Duration, limit int) (ticks []Tick) {
	step := time.Millisecond
	for i := 0; step < length/time.Duration(max(limit, 1)); i++ {
		step *= 2
		if i < len(roundSteps) {
			step = roundSteps[i] * time.Millisecond
		}
	}
	for at := time.Duration(0); at == 0 || at+step/2 < length; at += step {
		ticks = append(ticks, Tick{at, min(step, length-at)})
	}
	return ticks
}
