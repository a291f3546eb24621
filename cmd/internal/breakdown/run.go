package breakdown

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/timeline"
)

const (
	// maxSkew is how far outside its workflow's span a node's may lie, since a kubelet has a clock of its own.
	maxSkew = time.Minute
	// maxLength keeps sums of durations from overflowing.
	maxLength = 20 * 365 * 24 * time.Hour
)

// A Run is one workflow, with its nodes in their places.
type Run struct {
	Workflow *api.Workflow
	// Root stands for the workflow itself. Its span covers every other.
	Root *Bar
	// Bars has every node, each before those that it contains.
	Bars []*Bar
	// Path is the critical path. It covers the root's span, with no gap or overlap.
	Path []Segment
	// Notes are caveats that only the caller knows of, such as where the workflow was read from.
	Notes []string
	// outside counts the nodes whose times had to be cut to the workflow's.
	outside int
}

// A Bar is a node in its place. Its stages and waits lie within its span, in order, and do not overlap.
type Bar struct {
	// Node is made up for the root, and has only the workflow's name, phase and message.
	*api.Node
	timeline.Span
	Parent *Bar
	// Inner are the bars that it contains, in the order of their starts.
	Inner    []*Bar
	Critical bool
	// LastLines are those of a failed step's log, if they were kept.
	LastLines []string

	workflow string
	depth    int
	// after are the bars beside it that it depends on.
	after []*Bar
	// done is when it stopped holding others up. It is zero if that is not known.
	done time.Time
	// holdsFailure says that it, or a bar inside it, has failed.
	holdsFailure bool
}

// New arranges a workflow's nodes. spans is what timeline.Of returns.
func New(wf *api.Workflow, spans map[string]timeline.Span) *Run {
	root := &Bar{Node: &api.Node{Name: wf.Name, Phase: wf.Status.Phase, Message: wf.Status.Message}, Span: spans[""], workflow: wf.Name}
	r := &Run{Workflow: wf, Root: root}
	bars := make(map[string]*Bar, len(wf.Status.Nodes))
	for id, n := range wf.Status.Nodes {
		if n != nil && id != "" && n.ID == id {
			bars[id] = &Bar{Node: n, Span: spans[id], Parent: root, workflow: wf.Name}
		}
	}
	for _, b := range bars {
		if parent := timeline.Parent(wf, b.Node); parent != nil && bars[parent.ID] != nil && bars[parent.ID].Node == parent {
			b.Parent = bars[parent.ID]
		}
		b.Parent.Inner = append(b.Parent.Inner, b)
	}
	for _, b := range bars {
		b.fitContainers(bars)
	}
	r.fit(bars)
	r.addRetry(bars)
	r.arrange(root)
	for _, b := range r.Bars {
		// Only a few steps keep any, and each call decodes them all.
		if b.Phase.Unsuccessful() && b.Works() && strings.Contains(wf.Annotations[api.AnnotationLastLines], b.ID) {
			b.LastLines = timeline.LastLines(wf, b.ID)
		}
		for _, id := range b.Children {
			if next := bars[id]; next != nil {
				next.follow(b)
			}
		}
	}
	root.markCritical()
	r.Path = pathOf(root)
	for i, s := range r.Path {
		if s.Name == Between && r.Unread() {
			r.Path[i].Name = Unknown
		}
	}
	return r
}

// fitContainers moves the starts of a pod's containers. Their nodes are created with the pod's, but they start once the pod
// runs and those that they depend on have ended.
func (b *Bar) fitContainers(bars map[string]*Bar) {
	if b.Type != api.TypePod {
		return
	}
	for _, container := range b.Inner {
		container.Start, container.End = later(container.Start, cmp.Or(b.runsFrom(), b.Start)), earlier(container.End, b.End)
	}
	for _, container := range b.Inner {
		for _, id := range container.Children {
			if next := bars[id]; next != nil && next.Parent == b {
				next.Start = later(next.Start, container.End)
			}
		}
	}
}

// runsFrom returns when the bar began to run, or zero if its stages do not say.
func (b *Bar) runsFrom() time.Time {
	if i := slices.IndexFunc(b.Stages, func(s timeline.Stage) bool { return s.Name == timeline.Running }); i >= 0 {
		return b.Stages[i].Start
	}
	return time.Time{}
}

// fit widens the root's span by what a difference of clocks can explain, and then cuts every other span to it.
func (r *Run) fit(bars map[string]*Bar) {
	root := r.Root
	// A retry keeps the nodes that had succeeded, and they began before the workflow's new start.
	earliest := earlier(root.Start, cmp.Or(r.Workflow.CreationTimestamp.Time, root.Start)).Add(-maxSkew)
	latest := root.End.Add(maxSkew)
	for _, b := range bars {
		if b.StartedAt.IsZero() {
			continue
		}
		ends := b.Phase.Finished() && !b.FinishedAt.IsZero()
		if b.Start.Before(earliest) || b.Start.After(latest) || ends && b.End.After(latest) {
			r.outside++
			continue
		}
		root.Start = earlier(root.Start, b.Start)
		if ends {
			root.End = later(root.End, b.End)
		}
	}
	root.cut(root.Start, within(root.End, root.Start, root.Start.Add(maxLength)))
	for _, b := range bars {
		b.cut(root.Start, root.End)
	}
}

func (b *Bar) cut(from, to time.Time) {
	b.Start = within(b.Start, from, to)
	b.End = within(b.End, b.Start, to)
	if b.Phase == api.Skipped || b.Phase == api.Omitted {
		b.End = b.Start
	}
	b.Stages, b.Waits = inOrder(b.Stages, b.Start, b.End), inOrder(b.Waits, b.Start, b.End)
}

// inOrder returns the stages sorted, and cut so that they lie between two times and do not overlap. It drops empty ones.
func inOrder(stages []timeline.Stage, from, to time.Time) []timeline.Stage {
	stages = slices.Clone(stages)
	slices.SortStableFunc(stages, func(a, b timeline.Stage) int { return a.Start.Compare(b.Start) })
	kept := stages[:0]
	for _, s := range stages {
		if !slices.Contains(Stages, s.Name) {
			// A later version may have recorded it.
			s.Name = timeline.Waiting
		}
		if s.Cause == s.Name {
			s.Cause = ""
		}
		if s.Start, s.End = later(s.Start, from), earlier(s.End, to); s.End.After(s.Start) {
			kept, from = append(kept, s), s.End
		}
	}
	return kept
}

// arrange sorts and lists the bars inside b.
func (r *Run) arrange(b *Bar) {
	slices.SortFunc(b.Inner, func(x, y *Bar) int {
		// Of names such as "item(9)" and "item(10)", the shorter comes first.
		return cmp.Or(x.Start.Compare(y.Start), cmp.Compare(len(x.Name), len(y.Name)), cmp.Compare(x.Name, y.Name), cmp.Compare(x.ID, y.ID))
	})
	b.holdsFailure = b.Phase.Unsuccessful()
	for _, inner := range b.Inner {
		inner.depth, r.Bars = b.depth+1, append(r.Bars, inner)
		r.arrange(inner)
		b.holdsFailure = b.holdsFailure || inner.holdsFailure
	}
	if !r.recorded() {
		b.addBackoff()
	}
	b.settle()
}

// follow records an edge from a node to b. The edge is drawn from whichever sibling of b contains that node.
func (b *Bar) follow(from *Bar) {
	for from.depth > b.depth {
		from = from.Parent
	}
	if from.Parent == b.Parent && from != b {
		b.after = append(b.after, from)
	}
}

// Took is the length of the bar's span.
func (b *Bar) Took() time.Duration { return b.End.Sub(b.Start) }

// Works reports whether the node does work of its own, and not only through other nodes.
func (b *Bar) Works() bool {
	switch b.Type {
	case api.TypeSteps, api.TypeDAG, api.TypeStepGroup, api.TypeTaskGroup, api.TypeRetry:
		return false
	}
	return b.Parent != nil
}

// plain reports whether the node has worked, and nothing is known of its stages.
func (b *Bar) plain() bool { return b.Works() && len(b.Stages) == 0 && b.Took() > 0 }

// Cached reports whether the node's result came from a cache.
func (b *Bar) Cached() bool { return b.Memoization != nil && b.Memoization.Hit }

func (r *Run) recorded() bool { return r.Workflow.Annotations[api.AnnotationTimeline] != "" }

// Unread reports whether the run's nodes are in a database that has not been read.
func (r *Run) Unread() bool {
	return len(r.Bars) == 0 && r.Workflow.Status.OffloadNodeStatusVersion != ""
}

// Caveats says, in sentences, what detail is missing.
func (r *Run) Caveats() []string {
	caveats := slices.Clone(r.Notes)
	var steps, plain int
	for _, b := range r.Bars {
		// A container's stages are those of its pod, and a step whose result came from a cache had none.
		if b.Works() && b.Took() > 0 && b.Type != api.TypeContainer && !b.Cached() {
			steps++
			if b.plain() {
				plain++
			}
		}
	}
	if steps > 0 && !r.recorded() {
		caveats = append(caveats, "It has no record of its stages, as when Argo ran it, so a wait that has ended may have lost its cause.")
	}
	if plain > 0 {
		caveats = append(caveats, fmt.Sprintf("Steps with no detail: %d of %d. Only their start and end are known, to the second.", plain, steps))
	}
	if r.outside > 0 {
		caveats = append(caveats, fmt.Sprintf("Nodes with times outside the workflow's: %d. Their bars are cut to fit.", r.outside))
	}
	if r.Unread() && len(caveats) == 0 {
		caveats = append(caveats, "The nodes are in the database, and have not been read.")
	}
	return caveats
}

func within(t, from, to time.Time) time.Time { return earlier(later(t, from), to) }

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
