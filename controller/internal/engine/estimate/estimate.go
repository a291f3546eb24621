// Package estimate says how long a workflow and its nodes will take, from an earlier workflow of the same origin.
package estimate

import (
	"hash/fnv"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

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

// Workflow returns the estimate for the whole workflow, in seconds.
func (b *Baseline) Workflow() int64 { return b.seconds }

// Node returns the estimate for a node of wf, in seconds.
func (b *Baseline) Node(wf *api.Workflow, name string) int64 {
	return b.nodes[placeOf(wf, name)]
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
	rest, _ := statustext.WithoutRoot(wf.Name, nodeName)
	hash.Write([]byte(rest))
	return hash.Sum64()
}
