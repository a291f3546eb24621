package testrun

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// matches reports whether a text fits a pattern, in which * stands for any text.
func matches(pattern, text string) bool {
	head, rest, wild := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, head)
	if !ok || !wild {
		return ok && text == ""
	}
	for {
		var piece string
		if piece, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(text, piece)
		}
		if _, text, ok = strings.Cut(text, piece); !ok {
			return false
		}
	}
}

// pathOf returns the name by which a test can tell a node from all others.
func pathOf(wf *api.Workflow, n *api.Node) string {
	return cmp.Or(statustext.Path(wf.Name, n.Name), wf.Name)
}

// sortedNodes returns a workflow's nodes by name, without the step groups.
func sortedNodes(wf *api.Workflow) (nodes []*api.Node) {
	for _, n := range wf.Status.Nodes {
		if n.Type != api.TypeStepGroup {
			nodes = append(nodes, n)
		}
	}
	slices.SortFunc(nodes, func(a, b *api.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// find returns the nodes that a test means by a name. The first of these that gives any counts: the display name, the
// path, the items of a loop, the workflow's own name, and a pattern.
func find(wf *api.Workflow, name string) (found []*api.Node) {
	for _, fits := range []func(*api.Node) bool{
		func(n *api.Node) bool { return n.DisplayName == name && n.Name != wf.Name },
		func(n *api.Node) bool { return n.Name != wf.Name && pathOf(wf, n) == name },
		func(n *api.Node) bool {
			return !n.Flag.Retried && !n.Flag.Hooked && n.Name != wf.Name && statustext.WithoutNumber(n.DisplayName) == name
		},
		func(n *api.Node) bool { return n.Name == wf.Name && name == wf.Name },
		func(n *api.Node) bool {
			return strings.Contains(name, "*") && n.Type != api.TypeStepGroup && (matches(name, n.DisplayName) || matches(name, pathOf(wf, n)))
		},
	} {
		for _, n := range wf.Status.Nodes {
			if fits(n) {
				found = append(found, n)
			}
		}
		if found != nil {
			break
		}
	}
	slices.SortFunc(found, func(a, b *api.Node) int { return strings.Compare(a.Name, b.Name) })
	return found
}

// hasName reports whether a node is of the step or task that a pattern names.
func hasName(wf *api.Workflow, n *api.Node, pattern string) bool {
	names := []string{n.DisplayName, pathOf(wf, n)}
	if retry, isAttempt := statustext.ParseAttempt(n.DisplayName); isAttempt {
		names = append(names, retry)
	}
	// The display name of a step's hook starts with the step's, and the hook is not the step.
	if !statustext.MayBeHook(n.DisplayName) {
		names = append(names, statustext.WithoutNumber(n.DisplayName))
	}
	return slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) })
}

// isOf reports whether a node is of the template, or the step or task, that a pattern names.
func isOf(wf *api.Workflow, n *api.Node, pattern string) bool {
	// The entrypoint's node is named after the workflow, which is no step though it may share the name of one.
	isEntry := n.BoundaryID == "" && !n.Flag.Hooked
	return matches(pattern, n.Template()) || !isEntry && hasName(wf, n, pattern)
}

// podsOf returns the pods that a node has had. Those of a Retry node are its attempts'.
func podsOf(steps []*runner.Step, w *runner.Workflow, n *api.Node) []*runner.Step {
	return keep(steps, func(s *runner.Step) bool {
		retry, isAttempt := statustext.ParseAttempt(s.Node.Name)
		return s.Workflow == w && (s.Node.ID == n.ID || n.Type == api.TypeRetry && isAttempt && retry == n.Name)
	})
}

// startOf returns when a node's work began. For a step that is when it got its pod, and so after any wait for a lock.
func startOf(steps []*runner.Step, w *runner.Workflow, n *api.Node) time.Time {
	for _, s := range podsOf(steps, w, n) {
		// Earlier pods are those of a run before a retry.
		if created := s.CreatedAt.Truncate(time.Second); !created.Before(n.StartedAt.Time) {
			return created
		}
	}
	return n.StartedAt.Time
}

// valuesOf returns the parameters that have a value, by name.
func valuesOf(lists ...[]api.Parameter) map[string]string {
	values := map[string]string{}
	for _, p := range slices.Concat(lists...) {
		if p.Value != nil {
			values[p.Name] = string(*p.Value)
		}
	}
	return values
}

func inputsOf(n *api.Node) *api.Inputs { return cmp.Or(n.Inputs, &api.Inputs{}) }

func outputsOf(n *api.Node) *api.Outputs { return cmp.Or(n.Outputs, &api.Outputs{}) }
