package engine

import (
	"hash/fnv"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
)

// NeedBaseline asks for the [Baseline] of the workflow's origin. It cannot fail: there may just be none.
// A caller that gives the same answer in later passes, unasked, has their nodes estimated too.
const NeedBaseline NeedKind = "baseline"

// OriginLabels name what a workflow was made from. The first that it bears is its origin.
var OriginLabels = []string{api.LabelCronWorkflow, api.LabelWorkflowTemplate, api.LabelClusterWorkflowTemplate}

// OriginLabel returns the label of a workflow's origin, or nothing.
func OriginLabel(labels map[string]string) string {
	for _, label := range OriginLabels {
		if labels[label] != "" {
			return label
		}
	}
	return ""
}

// A Baseline is how long an earlier workflow of the same origin took. It is never changed.
type Baseline struct {
	seconds int64
	// nodes leaves out those that took no time.
	nodes map[uint64]int64
}

// NewBaseline measures a finished workflow.
func NewBaseline(wf *api.Workflow) *Baseline {
	b := &Baseline{seconds: secondsBetween(wf.Status.StartedAt.Time, wf.Status.FinishedAt.Time), nodes: map[uint64]int64{}}
	for _, n := range wf.Status.Nodes {
		if seconds := secondsBetween(n.StartedAt.Time, n.FinishedAt.Time); seconds > 0 {
			b.nodes[placeOf(wf, n.Name)] = seconds
		}
	}
	return b
}

func secondsBetween(start, end time.Time) int64 {
	if start.IsZero() || end.Before(start) {
		return 0
	}
	return end.Unix() - start.Unix()
}

// placeOf is the same for the same node of two workflows, and small however long its name is.
func placeOf(wf *api.Workflow, nodeName string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(strings.TrimPrefix(nodeName, wf.Name)))
	return hash.Sum64()
}

// estimate gives a workflow that is starting its estimated duration, and reports whether that is settled.
func (p *pass) estimate() bool {
	if p.cfg.Upkeep.SkipEstimates || OriginLabel(p.wf.Labels) == "" {
		return true
	}
	answer, ok := p.ask(Request{Need: Need{Kind: NeedBaseline}})
	if answer.Baseline != nil {
		p.wf.Status.EstimatedDuration = answer.Baseline.seconds
	}
	return ok
}

func (p *pass) estimateNode(name string) int64 {
	if p.wf.Status.EstimatedDuration == 0 {
		return 0
	}
	if answer, ok := p.facts.Answer(Need{Kind: NeedBaseline}); ok && answer.Baseline != nil {
		return answer.Baseline.nodes[placeOf(p.wf, name)]
	}
	return 0
}
