package graph

import (
	"regexp"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

var (
	attemptName = regexp.MustCompile(`(?s)^(.*)\(\d+\)$`)
	hookName    = regexp.MustCompile(`(?s)^(.*)\.(?:onExit|hooks\.[^.]+)$`)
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
		if n.Type == api.TypeRetry || strings.HasSuffix(n.Name, ".onExit") || strings.Contains(n.Name, ".hooks.") {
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
	origin := func(form *regexp.Regexp) *api.Node {
		if parts := form.FindStringSubmatch(n.Name); parts != nil {
			if other := wf.Status.Nodes[api.NodeID(wf.Name, parts[1])]; other != nil && other.BoundaryID == n.BoundaryID {
				return other
			}
		}
		return nil
	}
	if retry := origin(attemptName); retry != nil && retry.Type == api.TypeRetry {
		flag.Retried, n = true, retry
	}
	// A step may be named onExit too.
	subject := origin(hookName)
	flag.Hooked = subject != nil && subject.Type != api.TypeStepGroup
	return flag
}
