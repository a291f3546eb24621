package compare

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
)

// A Side is one of the two runs, with those of its pods that still exist.
type Side struct {
	*breakdown.Run
	Pods []corev1.Pod
}

// A Report says how the second run differs from the first. Scripts rely on its fields. No list in it is null.
type Report struct {
	Before breakdown.Header `json:"before"`
	After  breakdown.Header `json:"after"`
	// ExtraSeconds is negative if the second run was the faster.
	ExtraSeconds float64 `json:"extraSeconds"`
	// Caveats say what limits the comparison.
	Caveats    []string `json:"caveats"`
	Parameters []Change `json:"parameters"`
	// Inputs are the steps' input parameters.
	Inputs    []Change `json:"inputs"`
	Images    []Change `json:"images"`
	Templates []Change `json:"templates"`
	// Settings are the other fields of the workflow's spec.
	Settings []Change  `json:"settings"`
	Steps    []Outcome `json:"steps"`
	// Time has the largest difference first.
	Time []Difference `json:"time"`
	// OtherSeconds is the part of ExtraSeconds that the critical entries of Time leave over. It is the slack that a step
	// had in the run in which it was off the critical path.
	OtherSeconds float64 `json:"otherSeconds"`
}

// A Change is a value that differs. It is nil in the run that does not have it.
type Change struct {
	Name   string  `json:"name"`
	Before *string `json:"before"`
	After  *string `json:"after"`
}

// Runs compares two runs.
func Runs(before, after Side) Report {
	a, b := definitionOf(before.Workflow), definitionOf(after.Workflow)
	extra := after.Root.Took() - before.Root.Took()
	r := Report{
		Before: before.Header(), After: after.Header(), ExtraSeconds: breakdown.Seconds(extra), Caveats: caveats(before, after),
		Parameters: changed(a.parameters, b.parameters), Steps: []Outcome{}, Time: []Difference{},
		Settings: append([]Change{}, differences("", a.settings, b.settings)...),
	}
	r.Inputs = inputChanges(before.Run, after.Run, r.Parameters)
	moved := movedImages(a, b, before, after)
	a.keepShared(b)
	b.keepShared(a)
	r.Images, r.Templates = append(imageChanges(a.images(before), b.images(after)), moved...), templateChanges(a, b)
	if !before.Unread() && !after.Unread() {
		r.Steps, r.Time = outcomes(before.Run, after.Run), timeDifferences(before.Run, after.Run)
	}
	for _, d := range r.Time {
		if d.Critical {
			extra -= d.extra
		}
	}
	r.OtherSeconds = breakdown.Seconds(extra)
	return r
}

func caveats(before, after Side) []string {
	of := func(side Side) []string {
		if side.Root.Phase.Finished() {
			return side.Caveats()
		}
		return append(side.Caveats(), "It has not finished, so its times are those until now.")
	}
	all, a, b := []string{}, of(before), of(after)
	for _, caveat := range a {
		if i := slices.Index(b, caveat); i >= 0 {
			all, b = append(all, "Each: "+caveat), slices.Delete(b, i, i+1)
		} else {
			all = append(all, "Before: "+caveat)
		}
	}
	for _, caveat := range b {
		all = append(all, "After: "+caveat)
	}
	return all
}

func changed(before, after map[string]string) []Change {
	changes := []Change{}
	for _, name := range keysOf(before, after) {
		a, inBefore := before[name]
		b, inAfter := after[name]
		if c := (Change{Name: name}); a != b || inBefore != inAfter {
			if inBefore {
				c.Before = &a
			}
			if inAfter {
				c.After = &b
			}
			changes = append(changes, c)
		}
	}
	return changes
}

// keysOf returns the keys of both maps, sorted.
func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
