package clientedit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

// nodeSet is keyed by node ID.
type nodeSet map[string]*api.Node

func inExitHandler(wf *api.Workflow, n *api.Node) bool {
	return strings.HasPrefix(n.Name, wf.Name+".onExit")
}

// parents returns the one parent of each node that Argo's clients follow. Of several, that is the one with the greatest ID.
// Like those clients, it refuses a graph with an unreachable node or a dangling edge.
func parents(wf *api.Workflow) (nodeSet, error) {
	nodes, parent := wf.Status.Nodes, nodeSet{}
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		for _, child := range nodes[id].Children {
			if nodes[child] == nil {
				return nil, fmt.Errorf("node %s has a child %s that does not exist", nodes[id].Name, child)
			}
			parent[child] = nodes[id]
		}
	}
	for id, n := range nodes {
		if parent[id] == nil && n.Name != wf.Name && !inExitHandler(wf, n) {
			return nil, fmt.Errorf("node %s has no parent", n.Name)
		}
	}
	return parent, nil
}

// downstream returns every node that runs after n.
func downstream(nodes nodeSet, n *api.Node) nodeSet {
	found := nodeSet{}
	for queue := slices.Clone(n.Children); len(queue) > 0; queue = queue[1:] {
		if next := nodes[queue[0]]; next != nil && found[next.ID] == nil {
			found[next.ID] = next
			queue = append(queue, next.Children...)
		}
	}
	return found
}

// leadsToSuccess reports whether a node that runs after n, other than those ignored, succeeded.
func leadsToSuccess(nodes nodeSet, n *api.Node, ignored nodeSet) bool {
	for id, later := range downstream(nodes, n) {
		if later.Phase == api.Succeeded && ignored[id] == nil {
			return true
		}
	}
	return false
}

// drop removes nodes, and the edges to them.
func drop(wf *api.Workflow, dropped nodeSet) {
	gone := func(id string) bool { return dropped[id] != nil }
	maps.DeleteFunc(wf.Status.Nodes, func(id string, _ *api.Node) bool { return gone(id) })
	for _, n := range wf.Status.Nodes {
		n.Children, n.OutboundNodes = slices.DeleteFunc(n.Children, gone), slices.DeleteFunc(n.OutboundNodes, gone)
	}
}

func reopenNode(n *api.Node) {
	n.Phase, n.Message, n.FinishedAt = api.Running, "", metav1.Time{}
}

// reopenWorkflow makes the edits that every kind of retry shares.
func reopenWorkflow(wf *api.Workflow, phase api.Phase) {
	delete(wf.Labels, api.LabelCompleted)
	editSpec(&wf.Spec, rawSpec.clearZeroDeadline)
	s := &wf.Status
	s.Phase, s.Message, s.FinishedAt = phase, "", metav1.Time{}
	s.Conditions = slices.DeleteFunc(s.Conditions, func(c api.Condition) bool { return c.Type == "Completed" })
	s.Conditions = append(s.Conditions, api.Condition{Type: "Completed", Status: metav1.ConditionFalse})
}
