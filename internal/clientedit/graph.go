package clientedit

import (
	"errors"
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
	return parent, checkOrder(nodes)
}

// checkOrder refuses nodes that come before or lie inside themselves, as only an edit by hand can make them.
func checkOrder(nodes nodeSet) error {
	before, after := map[string]int{}, map[string][]string{}
	for id, n := range nodes {
		after[id] = append(after[id], n.Children...)
		if nodes[n.BoundaryID] != nil {
			after[n.BoundaryID] = append(after[n.BoundaryID], id)
		} else if n.Type == api.TypeContainer {
			return fmt.Errorf("container %s has no pod", n.Name)
		}
	}
	for _, later := range after {
		for _, id := range later {
			before[id]++
		}
	}
	ready := slices.DeleteFunc(slices.Collect(maps.Keys(nodes)), func(id string) bool { return before[id] > 0 })
	for i := 0; i < len(ready); i++ {
		for _, id := range after[ready[i]] {
			if before[id]--; before[id] == 0 {
				ready = append(ready, id)
			}
		}
	}
	if len(ready) < len(nodes) {
		return errors.New("its nodes form a cycle")
	}
	return nil
}

// reach returns every node that some edges lead to from the given ones.
func reach(nodes, from nodeSet, edges func(*api.Node) []string) nodeSet {
	var queue []string
	for _, n := range from {
		queue = append(queue, edges(n)...)
	}
	found := nodeSet{}
	for ; len(queue) > 0; queue = queue[1:] {
		if next := nodes[queue[0]]; next != nil && found[next.ID] == nil {
			found[next.ID] = next
			queue = append(queue, edges(next)...)
		}
	}
	return found
}

// downstream returns every node that runs after one of the given ones.
func downstream(nodes, from nodeSet) nodeSet {
	return reach(nodes, from, func(n *api.Node) []string { return n.Children })
}

// leadingToSuccess returns the nodes after which one has succeeded, other than those ignored.
func leadingToSuccess(nodes, ignored nodeSet) nodeSet {
	succeeded, earlier := nodeSet{}, map[string][]string{}
	for id, n := range nodes {
		if n.Phase == api.Succeeded && ignored[id] == nil {
			succeeded[id] = n
		}
		for _, child := range n.Children {
			earlier[child] = append(earlier[child], id)
		}
	}
	return reach(nodes, succeeded, func(n *api.Node) []string { return earlier[n.ID] })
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
