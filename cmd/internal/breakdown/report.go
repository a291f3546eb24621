package breakdown

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/timeline"
)

// A Report is a run as `oarlock timeline -o json` gives it. Scripts rely on its fields. No list in it is null.
type Report struct {
	Header
	// Caveats say what detail is missing.
	Caveats []string `json:"caveats"`
	// Shares gives the seconds of the critical path in each stage.
	Shares       map[string]float64 `json:"shares"`
	CriticalPath []StageReport      `json:"criticalPath"`
	// Waits are those of the workflow itself.
	Waits []StageReport `json:"waits"`
	Nodes []NodeReport  `json:"nodes"`
}

// A Header says which run a report is about, and how it ended.
type Header struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Phase     api.Phase `json:"phase"`
	Message   string    `json:"message,omitempty"`
	Interval
}

// An Interval is a stretch of time. What is still under way ends at the time of the report.
type Interval struct {
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	Seconds float64   `json:"seconds"`
}

// A NodeReport is one node of a Report.
type NodeReport struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Path string `json:"path"`
	// Parent is the ID of the node that contains it.
	Parent  string       `json:"parent,omitempty"`
	Type    api.NodeType `json:"type"`
	Phase   api.Phase    `json:"phase"`
	Message string       `json:"message,omitempty"`
	Interval
	Critical bool          `json:"critical"`
	Stages   []StageReport `json:"stages"`
	Waits    []StageReport `json:"waits"`
	// LastLines are those of a failed step's log.
	LastLines []string `json:"lastLines,omitempty"`
}

// A StageReport is a stage, a wait, or a part of the critical path.
type StageReport struct {
	// Node is an ID. It is set only on the critical path, and there not for the workflow's own waits.
	Node  string `json:"node,omitempty"`
	Stage string `json:"stage"`
	Cause string `json:"cause,omitempty"`
	Interval
}

// Header returns the first part of the run's report.
func (r *Run) Header() Header {
	wf := r.Workflow
	return Header{wf.Namespace, wf.Name, wf.UID, wf.Status.Phase, wf.Status.Message, interval(r.Root.Start, r.Root.End)}
}

// Report returns every node of the run.
func (r *Run) Report() Report {
	report := Report{
		Header: r.Header(), Caveats: append([]string{}, r.Caveats()...), Shares: map[string]float64{},
		CriticalPath: make([]StageReport, len(r.Path)), Waits: stageReports(r.Root.Waits), Nodes: make([]NodeReport, len(r.Bars)),
	}
	for _, share := range r.Shares() {
		report.Shares[share.Stage] = Seconds(share.Took)
	}
	for i, s := range r.Path {
		report.CriticalPath[i] = StageReport{s.Bar.ID, s.Name, s.Cause, interval(s.Start, s.End)}
	}
	for i, b := range r.Bars {
		report.Nodes[i] = NodeReport{
			ID: b.ID, Name: b.Name, Path: b.Path(), Parent: b.Parent.ID, Type: b.Type, Phase: b.Phase, Message: b.Message,
			Interval: interval(b.Start, b.End), Critical: b.Critical, Stages: stageReports(b.Stages), Waits: stageReports(b.Waits),
			LastLines: b.LastLines,
		}
	}
	return report
}

func stageReports(stages []timeline.Stage) []StageReport {
	reports := make([]StageReport, len(stages))
	for i, s := range stages {
		reports[i] = StageReport{Stage: s.Name, Cause: s.Cause, Interval: interval(s.Start, s.End)}
	}
	return reports
}

// JSON has no form for a time outside these.
var firstTime, lastTime = time.Time{}, time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)

func interval(start, end time.Time) Interval {
	tidy := func(t time.Time) time.Time { return within(t, firstTime, lastTime).UTC().Truncate(time.Millisecond) }
	return Interval{tidy(start), tidy(end), Seconds(end.Sub(start))}
}

// Seconds gives a duration to the millisecond.
func Seconds(d time.Duration) float64 {
	return float64(d.Round(time.Millisecond).Milliseconds()) / 1000
}
