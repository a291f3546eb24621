package testrun

import (
	"cmp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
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

// isNamed reports whether a pattern names a workflow. One that a CronWorkflow has started also goes by that one's name.
func isNamed(wf *api.Workflow, pattern string) bool {
	return matches(pattern, wf.Name) || pattern != "" && matches(pattern, wf.Labels[api.LabelCronWorkflow])
}

// spellings are the ways to write a node's display name and path. Each may leave out the attempts that the node lies in,
// or those and the items.
type spellings struct {
	stems []string
	// item and attempt end a whole name. Each may be empty.
	item, attempt string
}

func spellingsOf(wf *api.Workflow, n *api.Node) (s spellings) {
	for _, name := range []string{n.DisplayName, pathOf(wf, n)} {
		if !strings.Contains(name, "(") {
			s.stems = append(s.stems, name)
			continue
		}
		name, s.item, s.attempt = statustext.SplitSuffixes(name)
		s.stems = append(s.stems, name, statustext.WithoutAttempts(name), statustext.WithoutSuffixes(name))
	}
	return s
}

// fit reports whether a pattern fits one of the spellings with an ending.
func (s spellings) fit(pattern, ending string) bool {
	return slices.ContainsFunc(s.stems, func(stem string) bool { return stem != "" && matches(pattern, stem+ending) })
}

// find returns the nodes that a test means by a name. The first of these that gives any counts: the display name, the
// path, either with less in its middle, the items of a loop, the workflow's own name, and a pattern.
func find(wf *api.Workflow, name string) (found []*api.Node) {
	isPattern := strings.Contains(name, "*")
	isWhole := func(n *api.Node) bool {
		s := spellingsOf(wf, n)
		return s.fit(name, s.item+s.attempt)
	}
	for _, fits := range []func(*api.Node) bool{
		func(n *api.Node) bool { return n.DisplayName == name && n.Name != wf.Name },
		func(n *api.Node) bool { return n.Name != wf.Name && pathOf(wf, n) == name },
		func(n *api.Node) bool { return !isPattern && n.Name != wf.Name && isWhole(n) },
		func(n *api.Node) bool {
			s := spellingsOf(wf, n)
			return !isPattern && s.item != "" && s.attempt == "" && s.fit(name, "")
		},
		func(n *api.Node) bool { return !isPattern && n.Name == wf.Name && isNamed(wf, name) },
		func(n *api.Node) bool { return isPattern && n.Type != api.TypeStepGroup && isWhole(n) },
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

// withItems replaces the node of each DAG task that loops by those of its items.
func withItems(wf *api.Workflow, nodes ...*api.Node) (all []*api.Node) {
	for _, n := range nodes {
		before := len(all)
		for _, id := range n.Children {
			if item := wf.Status.Nodes[id]; n.Type == api.TypeTaskGroup && item != nil && statustext.Number(n.Name, item.Name) >= 0 {
				all = append(all, item)
			}
		}
		if len(all) == before {
			all = append(all, n)
		}
	}
	return all
}

// hasName reports whether a node is of the step or task that a pattern names, or is the item or attempt that it names.
func hasName(wf *api.Workflow, n *api.Node, pattern string) bool {
	s := spellingsOf(wf, n)
	return s.fit(pattern, "") || s.item != "" && s.fit(pattern, s.item) || s.attempt != "" && s.fit(pattern, s.item+s.attempt)
}

// isOf reports whether a node is of the template, or the step or task, that a pattern names.
func isOf(wf *api.Workflow, n *api.Node, pattern string) bool {
	// The entrypoint's node is named after the workflow, which is no step though it may share the name of one.
	isEntry := n.BoundaryID == "" && !n.Flag.Hooked
	return matches(pattern, n.Template()) || !isEntry && hasName(wf, n, pattern)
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
