package explain

import (
	"cmp"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/timeline"
)

// A role is the part that a failed node has had in its workflow's failure. The later in this list, the smaller the part.
type role int

const (
	root role = iota
	// handled is a failure that was provided for: by continueOn, by a task that ran after it, or by being a hook's.
	handled
	// contained is a failure inside a node that succeeded.
	contained
	// cutShort is a node that was ended because another had failed, or the workflow was stopped.
	cutShort
	// echo is a node that only passes on the failure of another, or lies in an attempt that another has followed.
	echo
)

// tree says which nodes contain which.
type tree struct {
	wf     *api.Workflow
	spec   *written
	parent map[string]*api.Node
	// passesOn marks the nodes whose failure is that of a node directly inside them.
	passesOn map[string]bool
	// places remembers the answers of byPlace.
	places map[string]role
}

func newTree(wf *api.Workflow) *tree {
	t := &tree{wf: wf, spec: readSpec(wf), parent: map[string]*api.Node{}, passesOn: map[string]bool{}, places: map[string]role{}}
	for id, n := range wf.Status.Nodes {
		p := timeline.Parent(wf, n)
		t.parent[id] = p
		// A pod's message names the container that failed.
		if p != nil && n.Phase.Unsuccessful() && n.Type != api.TypeContainer {
			t.passesOn[p.ID] = t.passesOn[p.ID] || p.Type == api.TypeRetry || statustext.PassesOn(p.Message, n.Message)
		}
	}
	return t
}

// attempt returns the Retry node and the number of a node that is an attempt, or else nil.
func (t *tree) attempt(n *api.Node) (*api.Node, int) {
	if p := t.parent[n.ID]; p != nil && p.Type == api.TypeRetry {
		return p, statustext.Number(p.Name, n.Name)
	}
	return nil, 0
}

// byPlace returns the greatest role that a node can have, given what it is and what it lies in.
func (t *tree) byPlace(n *api.Node) role {
	if place, known := t.places[n.ID]; known {
		return place
	}
	place, p := root, t.parent[n.ID]
	retry, number := t.attempt(n)
	switch {
	case retry != nil && t.wf.Status.Nodes[api.NodeID(t.wf.Name, statustext.AttemptName(retry.Name, number+1))] != nil:
		place = echo
	// A group succeeds as soon as its daemon serves.
	case p != nil && p.Phase == api.Succeeded && (p.Type != api.TypeStepGroup && p.Type != api.TypeTaskGroup || !t.spec.isDeadDaemon(n)):
		place = contained
	case retry != nil:
	case t.spec.excuses(n), n.Flag.Hooked && n.Phase == api.Failed && n.Name != statustext.ExitHookName(t.wf.Name):
		place = handled
	}
	if p != nil {
		place = max(place, t.byPlace(p))
	}
	t.places[n.ID] = place
	return place
}

func (t *tree) roleOf(n *api.Node) role {
	place := t.byPlace(n)
	switch {
	case n.Type == api.TypeContainer || t.passesOn[n.ID] || statustext.BlamesChild(n.Message) || place == echo:
		return echo
	case statustext.SaysShutDown(n.Message) || statustext.FailFast.Is(n.Message):
		return cutShort
	case place == root && n.Type.RunsPod() && t.wentOnAfter(n) && !t.spec.isDeadDaemon(n):
		return handled
	}
	return place
}

// wentOnAfter reports whether something ran after a failed node, and nothing was omitted for it. A hook runs whatever happens.
func (t *tree) wentOnAfter(n *api.Node) (ran bool) {
	for _, id := range n.Children {
		switch next := t.wf.Status.Nodes[id]; {
		case next == nil || next.Type == api.TypeContainer || statustext.MayBeHook(next.Name):
		case next.Phase == api.Omitted:
			return false
		case next.Phase != api.Skipped:
			ran = true
		}
	}
	return ran
}

// byRole returns the workflow's failed nodes.
func (t *tree) byRole() (nodes [echo + 1][]*api.Node) {
	for _, n := range t.wf.Status.Nodes {
		if n.Phase.Unsuccessful() {
			role := t.roleOf(n)
			nodes[role] = append(nodes[role], n)
		}
	}
	return nodes
}

// causes returns the nodes at which the workflow's failure began, and those that it went on after.
func (t *tree) causes(neverRan func(*api.Node) bool) (causes, stopped, passedOver []*api.Node) {
	nodes, status := t.byRole(), t.wf.Status
	causes, passedOver = nodes[root], slices.Concat(nodes[handled], nodes[contained])
	if !status.Phase.Finished() {
		return inOrder(causes), nil, inOrder(passedOver)
	}
	if status.Phase == api.Succeeded {
		return nil, nil, inOrder(append(passedOver, causes...))
	}
	// The exit handler's failure does not account for the entrypoint's.
	entry, handler := status.Nodes[t.wf.Name], statustext.ExitHookName(t.wf.Name)
	accounts := func(n *api.Node) bool {
		return entry == nil || !entry.Phase.Unsuccessful() || n.Name != handler && !statustext.Encloses(handler, n.Name)
	}
	if !slices.ContainsFunc(causes, accounts) && len(nodes[cutShort]) == 0 {
		causes, passedOver = append(causes, nodes[handled]...), nodes[contained]
	}
	// A step that was stopped as it waited is often the reason that someone stopped it.
	stopped = slices.DeleteFunc(nodes[cutShort], func(n *api.Node) bool {
		return len(causes) > 0 && !neverRan(n) || !n.Type.RunsPod() && n.Type != api.TypeSuspend
	})
	return inOrder(causes), inOrder(stopped), inOrder(passedOver)
}

// inOrder sorts nodes by their end.
func inOrder(nodes []*api.Node) []*api.Node {
	slices.SortFunc(nodes, func(a, b *api.Node) int { return cmp.Or(a.FinishedAt.Compare(b.FinishedAt.Time), byStart(a, b)) })
	return nodes
}

// byStart puts the shorter name first within one second, so that a loop's item 2 comes before its item 10.
func byStart(a, b *api.Node) int {
	return cmp.Or(a.StartedAt.Compare(b.StartedAt.Time), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
}
