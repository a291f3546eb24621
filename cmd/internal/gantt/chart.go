package gantt

import (
	"cmp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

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

// A bar is a node in its place. The root stands for the workflow, and has no node.
type bar struct {
	*api.Node
	timeline.Span
	parent *bar
	// inner are the bars that it contains, in the order of their starts.
	inner []*bar
	// after are the bars beside it that it depends on.
	after    []*bar
	critical bool
}

func (c *Chart) tree(now time.Time) *bar {
	wf := c.workflow
	root := &bar{Span: timeline.Between(wf.CreationTimestamp.Time, c.created, wf.Status.FinishedAt.Time, c.finished, now)}
	bars := make(map[string]*bar, len(wf.Status.Nodes))
	for _, n := range wf.Status.Nodes {
		bars[n.ID] = &bar{Node: n, Span: c.recorder.Span(n, now), parent: root}
	}
	for _, b := range bars {
		if parent := timeline.Parent(wf, b.Node); parent != nil {
			b.parent = bars[parent.ID]
		}
		b.parent.inner = append(b.parent.inner, b)
		// A kubelet's clock may differ from the API server's.
		root.Start = slices.MinFunc([]time.Time{root.Start, b.Start}, time.Time.Compare)
		root.End = slices.MaxFunc([]time.Time{root.End, b.End}, time.Time.Compare)
	}
	for _, b := range bars {
		for _, id := range b.Children {
			if next := bars[id]; next != nil {
				next.follow(b)
			}
		}
	}
	root.sort()
	return root
}

// follow records an edge from a node to b. The edge is drawn from whichever sibling of b contains that node.
func (b *bar) follow(from *bar) {
	for ; from != nil; from = from.parent {
		if from.parent == b.parent && from != b {
			b.after = append(b.after, from)
			return
		}
	}
}

func (b *bar) sort() {
	slices.SortFunc(b.inner, func(x, y *bar) int {
		// Of names such as "item(9)" and "item(10)", the shorter comes first.
		return cmp.Or(x.Start.Compare(y.Start), cmp.Compare(len(x.Name), len(y.Name)), cmp.Compare(x.Name, y.Name))
	})
	for _, inner := range b.inner {
		inner.sort()
	}
}
