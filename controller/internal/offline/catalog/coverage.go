package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/manifest"
)

// The kinds of thing that a run can reach.
const (
	Templates = "templates"
	Branches  = "branches"
	Handlers  = "handlers"
)

// A goal is one thing that a run can reach. Its problem gives its place, and says what it means if none has.
type goal struct {
	kind string
	manifest.Problem
}

// Coverage records what runs have reached. Several catalogs may hold the same file. The zero value is empty.
type Coverage struct {
	reached map[goal]bool
	listed  map[*Catalog]bool
}

// A Tally counts the goals of one kind.
type Tally struct {
	Kind           string
	Reached, Total int
}

// Report returns the tallies, and a warning for each goal that no run has reached, in the order of the files.
func (c *Coverage) Report() (tallies []Tally, missed manifest.Problems) {
	for _, kind := range []string{Templates, Branches, Handlers} {
		tally := Tally{Kind: kind}
		for g, reached := range c.reached {
			switch {
			case g.kind != kind:
				continue
			case reached:
				tally.Reached++
			default:
				missed = append(missed, g.Problem)
			}
			tally.Total++
		}
		tallies = append(tallies, tally)
	}
	slices.SortFunc(missed, func(a, b manifest.Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column, cmp.Compare(a.Cause, b.Cause))
	})
	return tallies, missed
}

func (d *Definition) goal(kind, path, format string, args ...any) goal {
	p := d.Problem(path, fmt.Sprintf(format, args...))
	p.Path, p.Warning = "", true
	return goal{kind, p}
}

func (t *Template) goal() goal {
	return t.in.goal(Templates, t.path, "no test runs the template %s", cmp.Or(t.Name, "that is inline here"))
}

// branch is a step's when being true, or else false.
func (s *Step) branch(in *Definition, taken bool) goal {
	return in.goal(Branches, s.path+".when", "in no test is the when of %s %t", s.Name, taken)
}

// goals returns those of the hooks of a subject, by the name of each hook's node.
func (h hooks) goals(in *Definition, path, subject string) map[string]goal {
	goals := map[string]goal{}
	for name := range h.Hooks {
		goals[hookNode(subject, name)] = in.goal(Handlers, fmt.Sprintf("%s.hooks[%q]", path, name), "no test runs the hook %s", name)
	}
	if h.OnExit != "" {
		goals[statustext.ExitHookName(subject)] = in.goal(Handlers, path+".onExit", "no test runs the exit handler %s", h.OnExit)
	}
	return goals
}

// list adds every goal of a catalog.
func (c *Coverage) list(catalog *Catalog) {
	if c.listed == nil {
		c.listed, c.reached = map[*Catalog]bool{}, map[goal]bool{}
	}
	if c.listed[catalog] {
		return
	}
	c.listed[catalog] = true
	var goals []goal
	for _, d := range catalog.Definitions {
		goals = slices.AppendSeq(goals, maps.Values(d.Spec.goals(d, d.Spec.path, "")))
		for t := range d.templates() {
			goals = append(goals, t.goal())
			for _, s := range t.calls {
				goals = slices.AppendSeq(goals, maps.Values(s.goals(d, s.path, "")))
				if s.When != "" {
					goals = append(goals, s.branch(d, true), s.branch(d, false))
				}
			}
		}
	}
	for _, g := range goals {
		if !c.reached[g] {
			c.reached[g] = false
		}
	}
}

// Add notes what a workflow has reached, which was made from a definition of the catalog.
func (c *Coverage) Add(catalog *Catalog, from *Definition, wf *api.Workflow) {
	c.list(catalog)
	r := resolver{catalog, from, wf, map[*api.Node]*Template{}}
	ran := map[string]bool{}
	for _, n := range wf.Status.Nodes {
		ran[n.Name] = n.Type != api.TypeSkipped
	}
	noteHooks := func(goals map[string]goal) {
		for node, g := range goals {
			c.reached[g] = c.reached[g] || ran[node]
		}
	}
	for _, d := range []*Definition{from, catalog.Base(from)} {
		noteHooks(d.Spec.goals(d, d.Spec.path, wf.Name))
	}
	for _, n := range wf.Status.Nodes {
		if n.Type == api.TypeStepGroup || n.Type == api.TypeTaskGroup || n.Type == api.TypeContainer {
			continue
		}
		if t := r.templateOf(n); t != nil && ran[n.Name] {
			c.reached[t.goal()] = true
		}
		if s, in := r.stepOf(n); s != nil && !n.Flag.Hooked {
			noteHooks(s.goals(in.in, s.path, n.Name))
			if decided := ran[n.Name] || n.Phase == api.Skipped && !statustext.EmptyLoop.Is(n.Message); s.When != "" && decided {
				c.reached[s.branch(in.in, ran[n.Name])] = true
			}
		}
	}
}

// A resolver finds where the nodes of one workflow are written.
type resolver struct {
	*Catalog
	from      *Definition
	wf        *api.Workflow
	templates map[*api.Node]*Template
}

// templateOf returns nil if no file has the node's template.
func (r resolver) templateOf(n *api.Node) *Template {
	t, known := r.templates[n]
	switch scope := plan.ParseScope(n.TemplateScope); {
	case known:
	case n.TemplateRef != nil:
		t = r.resolve(r.from, r.from, "", n.TemplateRef)
	case n.TemplateName == "":
		if s, _ := r.stepOf(n); s != nil {
			t = s.Inline
		}
	case scope != plan.Scope{}:
		t = r.Shared(scope).Template(n.TemplateName)
	default:
		t = r.resolve(r.from, r.from, n.TemplateName, nil)
	}
	r.templates[n] = t
	return t
}

// stepOf returns the step or task that a node runs and the template that has it, or nils.
func (r resolver) stepOf(n *api.Node) (*Step, *Template) {
	boundary := r.wf.Status.Nodes[n.BoundaryID]
	if boundary == nil {
		return nil, nil
	}
	if t := r.templateOf(boundary); t != nil {
		name := statustext.MemberOf(boundary.Name, n.Name)
		if i := slices.IndexFunc(t.calls, func(s *Step) bool { return s.Name == name }); i >= 0 {
			return t.calls[i], t
		}
	}
	return nil, nil
}
