package timeline

import (
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

// Parent returns the innermost node that contains n, or nil if only the workflow does: an
// attempt's Retry node, an item's or step's group, or else the boundary. Edges do not tell,
// since they say what runs next. A parent's name is shorter than its child's, so however
// a client has edited the nodes, parents form no cycle.
func Parent(wf *api.Workflow, n *api.Node) *api.Node {
	named := func(name string) *api.Node {
		if p := wf.Status.Nodes[api.NodeID(wf.Name, name)]; p != nil && p.Name == name && contains(p, n) {
			return p
		}
		return nil
	}
	if i := strings.LastIndexByte(n.Name, '('); n.Flag.Retried && i >= 0 {
		if retry := named(n.Name[:i]); retry != nil {
			return retry
		}
	}
	boundary := wf.Status.Nodes[n.BoundaryID]
	if boundary == nil || !contains(boundary, n) {
		return nil
	}
	// A group is named "boundary[0]" in steps, and "boundary.task" in a DAG.
	rest, inside := strings.CutPrefix(n.Name, boundary.Name)
	if i := strings.IndexAny(rest, "]("); inside && i >= 0 {
		if rest[i] == ']' {
			i++
		}
		if group := named(boundary.Name + rest[:i]); group != nil && (group.Type == api.TypeStepGroup || group.Type == api.TypeTaskGroup) {
			return group
		}
	}
	return boundary
}

// contains is false of a node that had ended before the other began, as in an earlier run.
func contains(outer, inner *api.Node) bool {
	return len(outer.Name) < len(inner.Name) && (!outer.Phase.Finished() || !outer.FinishedAt.Before(&inner.StartedAt))
}
