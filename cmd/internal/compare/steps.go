package compare

import (
	"cmp"
	"maps"
	"slices"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
)

// An Outcome is a step that ran another number of times, or ended in another way. A step's items and attempts count together.
type Outcome struct {
	Step   string           `json:"step"`
	Before breakdown.Phases `json:"before"`
	After  breakdown.Phases `json:"after"`
	// Message is that of its first failure in the second run, or else in the first.
	Message string `json:"message,omitempty"`

	fails bool
}

// stepOf returns the name by which a bar is matched with those of another run. It is empty for the workflow itself.
func stepOf(b *breakdown.Bar) string {
	if b.Parent == nil {
		return ""
	}
	return cmp.Or(b.Step(), "entrypoint")
}

// outcomes puts the steps that failed in the second run first.
func outcomes(before, after *breakdown.Run) []Outcome {
	all := map[string]*Outcome{}
	for i, run := range []*breakdown.Run{after, before} {
		for _, b := range run.Bars {
			if !b.Works() {
				continue
			}
			step := stepOf(b)
			if all[step] == nil {
				all[step] = &Outcome{Step: step, Before: breakdown.Phases{}, After: breakdown.Phases{}}
			}
			o, isAfter := all[step], i == 0
			phases := o.Before
			if isAfter {
				phases = o.After
			}
			if b.Cached() {
				phases["Cached"]++
			} else {
				phases.Add(b.Phase)
			}
			if b.Phase.Unsuccessful() {
				o.Message, o.fails = cmp.Or(o.Message, b.Message), o.fails || isAfter
			}
		}
	}
	failed, others := []Outcome{}, []Outcome(nil)
	for _, step := range slices.Sorted(maps.Keys(all)) {
		switch o := *all[step]; {
		case maps.Equal(o.Before, o.After):
		case o.fails:
			failed = append(failed, o)
		default:
			others = append(others, o)
		}
	}
	return append(failed, others...)
}
