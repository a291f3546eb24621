package plan

import (
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

func checkDAG(r recorder, f *frame) {
	dag, at := f.written.DAG, f.at.field("dag")
	if len(dag.Tasks) == 0 && !f.damaged {
		r.fail(at, "a DAG must have at least one task")
	}
	usesDepends := slices.ContainsFunc(dag.Tasks, func(t spec.Task) bool { return t.Depends != "" })
	for i, s := range f.body.calls {
		listed := len(dag.Tasks[i].Dependencies) > 0
		if (usesDepends || listed) && s.Name != "" && '0' <= s.Name[0] && s.Name[0] <= '9' {
			r.fail(s.at.field("name"), "name cannot begin with a digit when using either 'depends' or 'dependencies'")
		}
		if usesDepends && listed {
			r.fail(s.at.field("dependencies"), "cannot use both 'depends' and 'dependencies' in the same DAG template")
		}
		if usesDepends && s.ContinueOn != nil {
			r.fail(s.at.field("continueOn"),
				"cannot use 'continueOn' when using 'depends'; depend on '%[1]s.Failed' or '%[1]s.Errored' instead", s.Name)
		}
	}
	f.checkVariables(r, &dag.Target, at.field("target"))
	graph := f.Graph
	if !hasFixedShape(dag) {
		graph = expandedGraph(r, f)
	}
	if graph == nil {
		return
	}
	if target, fixed := f.constant(dag.Target); fixed && strings.TrimSpace(target) != "" {
		if _, err := graph.Targets(target); err != nil {
			r.fail(at.field("target"), "%s", err.Error())
		}
	}
	if f.Graph != nil {
		checkAncestry(r, f.Graph, f.body.reads)
	}
}

// expandedGraph builds the graph of a DAG that has tags in its tasks' names or dependencies. It returns nil if the
// graph is at fault, or will be known only at run time.
func expandedGraph(r recorder, f *frame) *Graph {
	allKnown := true
	expand := func(text *string) {
		var known bool
		*text, known = f.requiredConstant(*text)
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
	found := &faultList{strict: r.strict}
	graph := buildGraph(&spec.DAG{Tasks: tasks}, f.at.field("dag.tasks"), found)
	r.adopt(found.faults)
	return graph
}

// checkAncestry finds each task that reads a variable of another task without depending on it.
func checkAncestry(r recorder, g *Graph, reads []variableRead) {
	edges := make([]edge, len(reads))
	for i, read := range reads {
		edges[i] = edge{ancestor: g.Index[read.of.Name], task: g.Index[read.by.Name]}
	}
	isAncestor := g.areAncestors(edges)
	for i, read := range reads {
		if !isAncestor[i] {
			r.add(read.kind, read.at, "missing dependency '%s' for {{%s}}", read.of.Name, read.variable)
		}
	}
}
