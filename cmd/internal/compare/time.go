package compare

import (
	"cmp"
	"slices"
	"time"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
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
// Off the path it is that of its longest item or attempt, and of the longest group of them.
type stepTime struct {
	segments []breakdown.Segment
	onPath   bool
}

func stepTimes(run *breakdown.Run) map[string]stepTime {
	steps := map[string]stepTime{"": {onPath: true}}
	type kind struct {
		step  string
		works bool
	}
	longest := map[kind]*breakdown.Bar{}
	for _, b := range run.Bars {
		if k := (kind{stepOf(b), b.Works()}); (k.works || len(b.Waits) > 0) && (longest[k] == nil || b.Took() > longest[k].Took()) {
			longest[k] = b
		}
	}
	for k, b := range longest {
		steps[k.step] = stepTime{segments: append(steps[k.step].segments, b.Segments()...)}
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

type stageTime struct {
	took   time.Duration
	causes map[string]time.Duration
}

// byStage adds the segments up. If coarse is set, the stages that every pod has count as one, unless something held them up.
func (t stepTime) byStage(coarse bool) map[string]stageTime {
	stages := map[string]stageTime{}
	for _, s := range t.segments {
		held := s.Cause != "" && s.Took() >= breakdown.Noticeable
		if coarse && s.Bar.Works() && s.Name != breakdown.Between && s.Name != timeline.Suspended && !held {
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
		for _, stage := range breakdown.Stages {
			// Time between steps is known only on the path.
			if d := difference(was[stage], is[stage]); d.ExtraSeconds != 0 && (critical || stage != breakdown.Between) {
				d.Step, d.Stage, d.Critical = step, stage, critical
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
