package graph

import (
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// restoreFlags marks attempts and hooks by their names, if no node has a flag. Before 3.5.1 Argo's
// controller wrote none, and its clients drop them all whenever they update a workflow.
func restoreFlags(wf *api.Workflow) {
	needed := false
	for _, n := range wf.Status.Nodes {
		if n.Flag != (api.NodeFlag{}) {
			return
		}
		// This spares a large workflow with no hook or retry the work of matching every name.
		if n.Type == api.TypeRetry || statustext.MayBeHook(n.Name) {
			needed = true
		}
	}
	if !needed {
		return
	}
	for _, n := range wf.Status.Nodes {
		if flag := flagOf(wf, n); flag != n.Flag {
			flagged := *n
			flagged.Flag, wf.Status.Nodes[n.ID] = flag, &flagged
		}
	}
}

func flagOf(wf *api.Workflow, n *api.Node) (flag api.NodeFlag) {
	// origin returns the node whose name n's is made from, if that lies in the same template.
	origin := func(parse func(string) (string, bool)) *api.Node {
		if name, ok := parse(n.Name); ok {
			if other := wf.Status.Nodes[api.NodeID(wf.Name, name)]; other != nil && other.BoundaryID == n.BoundaryID {
				return other
			}
		}
		return nil
	}
	if retry := origin(statustext.ParseAttempt); retry != nil && retry.Type == api.TypeRetry {
		flag.Retried, n = true, retry
	}
	// A step may be named onExit too.
	subject := origin(statustext.ParseHook)
	flag.Hooked = subject != nil && subject.Type != api.TypeStepGroup
	return flag
}
