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
	Images     []Change `json:"images"`
	Templates  []Change `json:"templates"`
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
		Before: before.Header(), After: after.Header(), ExtraSeconds: breakdown.Seconds(extra), Caveats: []string{},
		Parameters: changed(a.parameters, b.parameters), Steps: outcomes(before.Run, after.Run),
		Settings: append([]Change{}, differences("", a.settings, b.settings)...),
	}
	a.keepShared(b)
	b.keepShared(a)
	r.Images, r.Templates = imageChanges(a.images(before), b.images(after)), templateChanges(a, b)
	r.Time = timeDifferences(before.Run, after.Run)
	for _, d := range r.Time {
		if d.Critical {
			extra -= d.extra
		}
	}
	r.OtherSeconds = breakdown.Seconds(extra)
	for _, side := range []Side{before, after} {
		if !side.Root.Phase.Finished() {
			r.Caveats = append(r.Caveats, side.Workflow.Name+" has not finished, so its times are those until now.")
		}
		for _, caveat := range side.Caveats() {
			r.Caveats = append(r.Caveats, side.Workflow.Name+": "+caveat)
		}
	}
	return r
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
