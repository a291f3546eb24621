package compare

import (
	"cmp"
	"slices"
	"time"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/timeline"
)

// A Difference is the time that one step spent in one stage, in each run.
type Difference struct {
	// Step is empty for the workflow's own waits.
	Step          string  `json:"step"`
	Stage         string  `json:"stage"`
	BeforeSeconds float64 `json:"beforeSeconds"`
	AfterSeconds  float64 `json:"afterSeconds"`
	ExtraSeconds  float64 `json:"extraSeconds"`
	// The counts are of the items or attempts, one after another, whose times are added up.
	BeforeCount int `json:"beforeCount"`
	AfterCount  int `json:"afterCount"`
	// Critical says that it counts towards the difference between the runs.
	Critical bool `json:"critical"`
	// Causes are those known in the run in which the stage took longer, the longest first.
	Causes []Cause `json:"causes"`

	extra time.Duration
}

// A Cause is what held a stage up, and for how long.
type Cause struct {
	Cause   string  `json:"cause"`
	Seconds float64 `json:"seconds"`
}

// A stepTime is where one step's time went. On the critical path that is all its time there, which may be that of many items.
// Off the path it is that of the chain of items or attempts that ended last, and of the longest group of them.
type stepTime struct {
	segments []breakdown.Segment
	onPath   bool
}

func stepTimes(run *breakdown.Run) map[string]stepTime {
	steps := map[string]stepTime{"": {onPath: true}}
	items, groups := map[string][]*breakdown.Bar{}, map[string]*breakdown.Bar{}
	for _, b := range run.Bars {
		switch step := stepOf(b); {
		case b.Type == api.TypeContainer:
			// Its time is its pod's.
		case b.Works():
			items[step] = append(items[step], b)
		case len(b.Waits) > 0 && (groups[step] == nil || b.Took() > groups[step].Took()):
			groups[step] = b
		}
	}
	for step, b := range groups {
		steps[step] = stepTime{segments: b.Segments()}
	}
	for step, bars := range items {
		segments := steps[step].segments
		for _, b := range breakdown.Chain(bars) {
			segments = append(segments, b.Segments()...)
		}
		steps[step] = stepTime{segments: segments}
	}
	for _, s := range run.Path {
		step := stepOf(s.Bar)
		if !steps[step].onPath {
			steps[step] = stepTime{onPath: true}
		}
		steps[step] = stepTime{append(steps[step].segments, s), true}
	}
	return steps
}

func (t stepTime) lacksDetail() bool {
	return slices.ContainsFunc(t.segments, func(s breakdown.Segment) bool { return s.Name == breakdown.Unknown })
}

func (t stepTime) count() int {
	bars := map[*breakdown.Bar]bool{}
	for _, s := range t.segments {
		if s.Bar.Works() {
			bars[s.Bar] = true
		}
	}
	return len(bars)
}

type stageTime struct {
	took   time.Duration
	causes map[string]time.Duration
}

// byStage adds the segments up. If coarse is set, the stages that every pod has count as one, unless something held them up.
func (t stepTime) byStage(coarse bool) map[string]stageTime {
	stages := map[string]stageTime{}
	for _, s := range t.segments {
		if coarse && s.Bar.Works() && s.Name != breakdown.Between && s.Name != timeline.Suspended && !s.HeldUp() {
			s.Name, s.Cause = breakdown.Unknown, ""
		}
		stage := stages[s.Name]
		if stage.causes == nil {
			stage.causes = map[string]time.Duration{}
		}
		if stage.took += s.Took(); s.Cause != "" {
			stage.causes[s.Cause] += s.Took()
		}
		stages[s.Name] = stage
	}
	return stages
}

// timeDifferences follows the critical path of the slower run, and sets each step on it against the same step in the other
// run, on the path or not. So a step that comes onto the path is charged only with what it has gained.
func timeDifferences(before, after *breakdown.Run) []Difference {
	a, b := stepTimes(before), stepTimes(after)
	slower, faster := b, a
	if before.Root.Took() > after.Root.Took() {
		slower, faster = a, b
	}
	all := []Difference{}
	for _, step := range keysOf(a, b) {
		_, inSlower := slower[step]
		critical := slower[step].onPath || faster[step].onPath && !inSlower
		coarse := a[step].lacksDetail() || b[step].lacksDetail()
		was, is := a[step].byStage(coarse), b[step].byStage(coarse)
		countBefore, countAfter := a[step].count(), b[step].count()
		for _, stage := range breakdown.Stages {
			// Time between steps is known only on the path.
			if d := difference(was[stage], is[stage]); d.ExtraSeconds != 0 && (critical || stage != breakdown.Between) {
				d.Step, d.Stage, d.Critical, d.BeforeCount, d.AfterCount = step, stage, critical, countBefore, countAfter
				all = append(all, d)
			}
		}
	}
	slices.SortStableFunc(all, func(x, y Difference) int { return cmp.Compare(y.extra.Abs(), x.extra.Abs()) })
	return all
}

func difference(before, after stageTime) Difference {
	extra, longer := after.took-before.took, after
	if extra < 0 {
		longer = before
	}
	d := Difference{
		BeforeSeconds: breakdown.Seconds(before.took), AfterSeconds: breakdown.Seconds(after.took), ExtraSeconds: breakdown.Seconds(extra),
		Causes: []Cause{}, extra: extra,
	}
	for cause, took := range longer.causes {
		d.Causes = append(d.Causes, Cause{cause, breakdown.Seconds(took)})
	}
	slices.SortFunc(d.Causes, func(x, y Cause) int { return cmp.Or(cmp.Compare(y.Seconds, x.Seconds), cmp.Compare(x.Cause, y.Cause)) })
	return d
}
