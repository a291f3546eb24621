package gantt

import (
	"cmp"
	"io"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/timeline"
)

// A Chart follows one run. The zero value is ready to use, from several goroutines. A nil one sees nothing.
type Chart struct {
	mu       sync.Mutex
	workflow *api.Workflow
	// created and finished are when the workflow was first seen in that state, or zero.
	created, finished time.Time
	recorder          timeline.Recorder
}

// SeeWorkflow takes each version of the workflow as it comes, from its creation on.
func (c *Chart) SeeWorkflow(wf *api.Workflow, now time.Time) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var before map[string]*api.Node
	if c.workflow != nil {
		before = c.workflow.Status.Nodes
	}
	for id, n := range wf.Status.Nodes {
		c.recorder.SeeNode(before[id], n, now)
	}
	c.workflow, c.created = wf, cmp.Or(c.created, now)
	if wf.Status.Phase.Finished() {
		c.finished = cmp.Or(c.finished, now)
	}
}

// SeePod takes each version of its pods as it comes.
func (c *Chart) SeePod(p *corev1.Pod, now time.Time) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recorder.SeePod(p, now)
}

// Write draws the run as it stands. SeeWorkflow must have been called.
func (c *Chart) Write(out io.Writer, now time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	wf := c.workflow
	spans := timeline.Of(wf, nil, nil, now)
	// The controller's record knows more causes. What was seen here stands in for whatever that lacks.
	recorded := wf.Annotations[api.AnnotationTimeline] != ""
	if !recorded {
		whole := timeline.Between(wf.CreationTimestamp.Time, c.created, wf.Status.FinishedAt.Time, c.finished, now)
		whole.Waits = spans[""].Waits
		spans[""] = whole
	}
	for id, n := range wf.Status.Nodes {
		if !recorded || n.Type.RunsPod() && !isWhole(spans[id], n) {
			spans[id] = c.recorder.Span(n, now)
		}
	}
	run := breakdown.New(wf, spans)
	return Write(out, run, run.Rows(Rows))
}

// isWhole reports whether a step's stages are known without its pod: it has ended, or has no pod yet.
func isWhole(span timeline.Span, n *api.Node) bool {
	return len(span.Stages) > 0 && (n.Phase.Finished() || n.AwaitsPod())
}
