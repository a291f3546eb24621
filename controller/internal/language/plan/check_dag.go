package plan

import (
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

func (v *validator) checkDAG(f *frame) {
	dag, at := f.written.DAG, f.at.field("dag")
	if len(dag.Tasks) == 0 && !f.damaged {
		v.fail(at, "a DAG must have at least one task")
	}
	usesDepends := slices.ContainsFunc(dag.Tasks, func(t spec.Task) bool { return t.Depends != "" })
	for i, s := range f.body.sites {
		listed := len(dag.Tasks[i].Dependencies) > 0
		if (usesDepends || listed) && s.Name != "" && '0' <= s.Name[0] && s.Name[0] <= '9' {
			v.fail(s.at.field("name"), "name cannot begin with a digit when using either 'depends' or 'dependencies'")
		}
		if usesDepends && listed {
			v.fail(s.at.field("dependencies"), "cannot use both 'depends' and 'dependencies' in the same DAG template")
		}
		if usesDepends && s.ContinueOn != nil {
			v.fail(s.at.field("continueOn"), "cannot use 'continueOn' when using 'depends'; depend on '%s.Failed' or '%s.Errored' instead", s.Name, s.Name)
		}
	}
	v.checkVariables(f, &dag.Target, at.field("target"))
	graph := f.Graph
	if !hasFixedShape(dag) {
		graph = v.expandedGraph(f)
	}
	if graph == nil {
		return
	}
	if target, fixed := v.constant(f, dag.Target); fixed && strings.TrimSpace(target) != "" {
		if _, err := graph.Targets(target); err != nil {
			v.fail(at.field("target"), "%s", err.Error())
		}
	}
	if f.Graph != nil {
		v.checkAncestry(f)
	}
}

// expandedGraph checks the shape of a DAG that has tags in it. It returns nil if that is at fault, or not yet known.
func (v *validator) expandedGraph(f *frame) *Graph {
	allKnown := true
	expand := func(text *string) {
		var known bool
		*text, known = v.early(f, *text)
		allKnown = allKnown && known
	}
	tasks := slices.Clone(f.written.DAG.Tasks)
	for i := range tasks {
		task := &tasks[i]
		expand(&task.Name)
		expand(&task.Depends)
		task.Dependencies = slices.Clone(task.Dependencies)
		for j := range task.Dependencies {
			expand(&task.Dependencies[j])
		}
	}
	if !allKnown {
		return nil
	}
	r := v.fresh()
	graph := buildGraph(&spec.DAG{Tasks: tasks}, f.at.field("dag.tasks"), r)
	v.adopt(r.faults)
	return graph
}

// checkAncestry reports the variables of tasks that need not have run when they are read.
func (v *validator) checkAncestry(f *frame) {
	b := f.body
	edges := make([]edge, len(b.reads))
	for i, read := range b.reads {
		edges[i] = edge{ancestor: f.Graph.Index[read.of.Name], task: f.Graph.Index[read.by.Name]}
	}
	for i, holds := range f.Graph.areAncestors(edges) {
		if read := b.reads[i]; !holds && (read.kind != Warning || v.warns()) {
			v.add(read.kind, read.at, "missing dependency '%s' for {{%s}}", read.of.Name, read.variable)
		}
	}
}
