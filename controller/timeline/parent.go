package timeline

import (
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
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
	if name, ok := statustext.RetryOf(n.Name); ok && n.Flag.Retried {
		if retry := named(name); retry != nil {
			return retry
		}
	}
	boundary := wf.Status.Nodes[n.BoundaryID]
	if boundary == nil || !contains(boundary, n) {
		return nil
	}
	if name, ok := statustext.GroupOf(boundary.Name, n.Name); ok {
		if group := named(name); group != nil && (group.Type == api.TypeStepGroup || group.Type == api.TypeTaskGroup) {
			return group
		}
	}
	return boundary
}

// contains reports whether one node can lie inside another. It cannot if the outer one had ended before it began, as in
// an earlier run.
func contains(outer, inner *api.Node) bool {
	return len(outer.Name) < len(inner.Name) && (!outer.Phase.Finished() || !outer.FinishedAt.Before(&inner.StartedAt))
}
