package explain

import (
	"cmp"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/timeline"
)

// A role is the part that a failed node has had in its workflow's failure. Each is looked to only if there is none of those before it.
type role int

const (
	root role = iota
	// handled is a failure that a later step has run in spite of, or because of.
	handled
	// cutShort is a node that was ended because another had failed, or the workflow was stopped.
	cutShort
	// echo is a node that only passes on the failure of one inside it, or whose failure stayed inside another.
	echo
)

// tree says which nodes contain which.
type tree struct {
	wf     *api.Workflow
	parent map[string]*api.Node
	// passesOn marks the nodes that have a failed node directly inside them.
	passesOn map[string]bool
	// absorbed remembers the answers of isAbsorbed.
	absorbed map[string]bool
}

func newTree(wf *api.Workflow) *tree {
	t := &tree{wf: wf, parent: map[string]*api.Node{}, passesOn: map[string]bool{}, absorbed: map[string]bool{}}
	for id, n := range wf.Status.Nodes {
		// A pod's message names the container that failed.
		if p := timeline.Parent(wf, n); p != nil && n.Phase.Unsuccessful() && n.Type != api.TypeContainer {
			t.parent[id], t.passesOn[p.ID] = p, true
		} else {
			t.parent[id] = p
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

// isAbsorbed reports whether a node is or lies in an attempt that another has followed, or lies in a node that succeeded.
func (t *tree) isAbsorbed(n *api.Node) bool {
	absorbed, known := t.absorbed[n.ID]
	if p := t.parent[n.ID]; !known && p != nil {
		if retry, number := t.attempt(n); retry != nil {
			absorbed = t.wf.Status.Nodes[api.NodeID(t.wf.Name, statustext.AttemptName(retry.Name, number+1))] != nil
		}
		absorbed = absorbed || p.Phase == api.Succeeded || t.isAbsorbed(p)
		t.absorbed[n.ID] = absorbed
	}
	return absorbed
}

func (t *tree) roleOf(n *api.Node) role {
	ownError := n.Type == api.TypeDAG && n.Phase == api.Error && statustext.ShowsOwnError(n.Message)
	switch {
	case n.Type == api.TypeContainer || t.passesOn[n.ID] && !ownError || t.isAbsorbed(n):
		return echo
	case statustext.SaysShutDown(n.Message) || statustext.FailFast.Is(n.Message):
		return cutShort
	case n.Type.RunsPod() && slices.ContainsFunc(n.Children, t.ranAfter):
		return handled
	}
	return root
}

// ranAfter reports whether a child of a failed node shows that its workflow went on. A hook runs whatever happens.
func (t *tree) ranAfter(id string) bool {
	next := t.wf.Status.Nodes[id]
	return next != nil && next.Type != api.TypeContainer && !statustext.MayBeHook(next.Name) &&
		next.Phase != api.Omitted && next.Phase != api.Skipped
}

// byRole returns the workflow's failed nodes, the earliest first.
func (t *tree) byRole() (nodes [echo + 1][]*api.Node) {
	for _, n := range t.wf.Status.Nodes {
		if n.Phase.Unsuccessful() {
			role := t.roleOf(n)
			nodes[role] = append(nodes[role], n)
		}
	}
	for _, list := range nodes[:echo] {
		slices.SortFunc(list, func(a, b *api.Node) int {
			return cmp.Or(a.FinishedAt.Compare(b.FinishedAt.Time), a.StartedAt.Compare(b.StartedAt.Time), cmp.Compare(a.Name, b.Name))
		})
	}
	return nodes
}
