package view

import (
	"cmp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

// Outline is a workflow's nodes, each under the one that contains it.
type Outline struct {
	workflow *api.Workflow
	rows     []row
}

type row struct {
	node  *api.Node
	depth int
	// parent is an index into the rows, or -1.
	parent int
}

// NewOutline arranges a workflow's nodes in the order in which they run. Step groups are left out.
func NewOutline(wf *api.Workflow) *Outline {
	o := &Outline{workflow: wf}
	inside, rank := contents(wf.Status.Nodes), ranks(wf.Status.Nodes)
	var add func(container string, parent, depth int)
	add = func(container string, parent, depth int) {
		slices.SortFunc(inside[container], func(a, b *api.Node) int {
			if container == "" { // The entrypoint's name is the start of its hooks' and its exit handler's.
				return naturalOrder(a.Name, b.Name)
			}
			return cmp.Or(cmp.Compare(rank[a.ID], rank[b.ID]), naturalOrder(a.Name, b.Name))
		})
		for _, node := range inside[container] {
			o.rows = append(o.rows, row{node: node, depth: depth, parent: parent})
			add(node.ID, len(o.rows)-1, depth+1)
		}
	}
	add("", -1, 0)
	return o
}

// contents lists the nodes in each node. Those in none are under "".
func contents(nodes map[string]*api.Node) map[string][]*api.Node {
	// Attempts and loop items share the boundary of the node that groups them.
	group := map[string]string{}
	for id, node := range nodes {
		for _, childID := range node.Children {
			if child := nodes[childID]; child != nil && strings.HasPrefix(child.Name, node.Name+"(") {
				group[childID] = id
			}
		}
	}
	inside := map[string][]*api.Node{}
	for id, node := range nodes {
		container := cmp.Or(group[id], node.BoundaryID)
		if nodes[container] == nil {
			container = ""
		}
		if node.Type != api.TypeStepGroup && node.ID == id && id != "" {
			inside[container] = append(inside[container], node)
		}
	}
	return inside
}

// ranks gives each node the length of the longest chain of nodes that runs before it.
func ranks(nodes map[string]*api.Node) map[string]int {
	waiting := map[string]int{}
	for _, node := range nodes {
		for _, child := range node.Children {
			waiting[child]++
		}
	}
	var ready []string
	for id := range nodes {
		if waiting[id] == 0 {
			ready = append(ready, id)
		}
	}
	rank := map[string]int{}
	for ; len(ready) > 0; ready = ready[1:] {
		for _, child := range nodes[ready[0]].Children {
			rank[child] = max(rank[child], rank[ready[0]]+1)
			waiting[child]--
			if waiting[child] == 0 && nodes[child] != nil {
				ready = append(ready, child)
			}
		}
	}
	return rank
}

// naturalOrder puts item 2 before item 10.
func naturalOrder(a, b string) int {
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	digits := func(text string) int { return len(text) - len(strings.TrimLeft(text, "0123456789")) }
	return cmp.Or(cmp.Compare(digits(a[same:]), digits(b[same:])), cmp.Compare(a, b))
}

// interest ranks the nodes, to decide which are shown when not all of them fit.
func interest(n *api.Node) int {
	switch {
	case isGroup(n):
		return 0
	case n.Type == api.TypeSuspend && n.Phase == api.Running:
		return 4
	case n.Phase.Unsuccessful() && !n.Flag.Retried:
		return 3
	case n.Phase == api.Running:
		return 2
	case !n.Phase.Finished():
		return 1
	}
	return 0
}

// choose picks at most limit rows, each with its parent and grandparent, and counts the rest by phase.
func (o *Outline) choose(limit int) (shown []row, hidden map[api.Phase]int) {
	if len(o.rows) <= limit {
		return o.rows, nil
	}
	order := make([]int, len(o.rows))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := o.rows[i].node, o.rows[j].node
		return cmp.Or(cmp.Compare(interest(b), interest(a)), b.FinishedAt.Compare(a.FinishedAt.Time))
	})
	chosen := map[int]bool{0: true}
	for _, i := range order {
		for up := 0; up <= 2 && i >= 0 && len(chosen) < limit-1; up++ {
			chosen[i], i = true, o.rows[i].parent
		}
	}
	hidden = map[api.Phase]int{}
	depths := make([]int, len(o.rows)) // of a row's children, counting only the ancestors shown
	for i, r := range o.rows {
		r.depth = 0
		if r.parent >= 0 {
			r.depth = depths[r.parent]
		}
		depths[i] = r.depth
		if chosen[i] {
			depths[i]++
			shown = append(shown, r)
		} else {
			hidden[r.node.Phase]++
		}
	}
	return shown, hidden
}

// isGroup reports whether a node does no work but through other nodes.
func isGroup(n *api.Node) bool {
	switch n.Type {
	case api.TypeSteps, api.TypeDAG, api.TypeStepGroup, api.TypeTaskGroup, api.TypeRetry:
		return true
	}
	return false
}
