package testrun

import (
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// history is all that has run in a test, even if a retry has since removed its node.
type history struct {
	steps []*runner.Step
	// pods has each node's. Those of a Retry node are its attempts'.
	pods    map[nodeKey][]*runner.Step
	removed map[*runner.Workflow][]*api.Node
}

type nodeKey struct {
	w    *runner.Workflow
	name string
}

func newHistory(steps []*runner.Step, removed map[*runner.Workflow][]*api.Node) *history {
	h := &history{steps: steps, pods: map[nodeKey][]*runner.Step{}, removed: removed}
	for _, s := range steps {
		key := nodeKey{s.Workflow, s.Node.Name}
		h.pods[key] = append(h.pods[key], s)
		if retry, isAttempt := statustext.ParseAttempt(key.name); isAttempt {
			key.name = retry
			h.pods[key] = append(h.pods[key], s)
		}
	}
	return h
}

func (h *history) podsOf(w *runner.Workflow, n *api.Node) []*runner.Step {
	return h.pods[nodeKey{w, n.Name}]
}

// startOf returns when a node's work began. For a step that is when it got its pod, and so after any wait for a lock.
func (h *history) startOf(w *runner.Workflow, n *api.Node) time.Time {
	for _, s := range h.podsOf(w, n) {
		// Earlier pods are those of a run before a retry.
		if created := s.CreatedAt.Truncate(time.Second); !created.Before(n.StartedAt.Time) {
			return created
		}
	}
	return n.StartedAt.Time
}

// count returns how often a template or step ran in a workflow.
func (h *history) count(w *runner.Workflow, name string) (count int) {
	for _, s := range h.steps {
		if s.Workflow == w && isOf(w.Workflow, s.Node, name) {
			count++
		}
	}
	countIfPodless := func(n *api.Node) {
		if (n.Type == api.TypeSteps || n.Type == api.TypeDAG || n.Type == api.TypeSuspend) && isOf(w.Workflow, n, name) {
			count++
		}
	}
	for _, n := range w.Status.Nodes {
		countIfPodless(n)
	}
	for _, n := range h.removed[w] {
		countIfPodless(n)
	}
	return count
}

// peak returns the most pods of a template or step that existed at one time.
func (h *history) peak(name string) (most int) {
	var starts, ends []time.Time
	for _, s := range h.steps {
		if isOf(s.Workflow.Workflow, s.Node, name) {
			if starts = append(starts, s.CreatedAt); !s.EndedAt.IsZero() {
				ends = append(ends, s.EndedAt)
			}
		}
	}
	slices.SortFunc(ends, time.Time.Compare)
	ended := 0
	for i, start := range starts {
		for ended < min(i, len(ends)) && !ends[ended].After(start) {
			ended++
		}
		most = max(most, i+1-ended)
	}
	return most
}
