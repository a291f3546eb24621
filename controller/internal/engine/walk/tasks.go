package walk

import (
	"cmp"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/interrupt"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// dagRun is the state of a DAG node: which tasks may be visited, and what their results mean. Tasks are known by their
// index in the template.
type dagRun struct {
	graph   *graph.Graph
	frame   *calls.Frame
	shape   *plan.Graph
	specs   []spec.Task
	tasks   []task
	targets []int
	// order lists the targets and their ancestors, each after all that it depends on.
	order []int
	// open holds the places in order of the tasks that are not done and wait for no other, sorted.
	open []int
}

type task struct {
	// unblocks says that the task is done or serving, and so holds back no other.
	unblocks, done bool
	// place is the task's index in order, and blockers counts its dependencies that still wait.
	// A task that no target needs has none to count down.
	place, blockers int
	// id is empty until the task has been visited and has a node.
	id   string
	call *call
	loop *loop
}

// newDAG expands a DAG's shape and targets, and opens the tasks that depend on nothing.
func newDAG(g *graph.Graph, f *calls.Frame, env expr.Env) (*dagRun, error) {
	template := f.Call.Template
	run := &dagRun{graph: g, frame: f, shape: template.Graph, specs: template.DAG.Tasks}
	run.tasks = make([]task, len(run.specs))
	target, err := expr.Expand(template.DAG.Target, env)
	if err == nil && run.shape == nil {
		err = run.expandShape(env)
	}
	if err == nil {
		run.targets, err = run.shape.Targets(target)
	}
	if err != nil {
		return nil, err
	}
	seen := make([]bool, len(run.tasks))
	var visit func(int)
	visit = func(i int) {
		if seen[i] {
			return
		}
		seen[i] = true
		for _, need := range run.shape.Tasks[i].Needs {
			visit(need)
		}
		t := &run.tasks[i]
		t.place, t.blockers = len(run.order), len(run.shape.Tasks[i].Needs)
		run.order = append(run.order, i)
		if t.blockers == 0 {
			run.open = append(run.open, t.place)
		}
	}
	for _, i := range run.targets {
		visit(i)
	}
	return run, nil
}

// expandShape builds the graph of a DAG whose names or dependencies hold tags.
func (run *dagRun) expandShape(env expr.Env) (err error) {
	run.specs = slices.Clone(run.specs)
	for i := range run.specs {
		t := &run.specs[i]
		shape, err := expr.ExpandTree(append([]string{t.Name, t.Depends}, t.Dependencies...), env)
		if err != nil {
			return err
		}
		t.Name, t.Depends, t.Dependencies = shape[0], shape[1], shape[2:]
	}
	run.shape, err = plan.NewGraph(&spec.DAG{Tasks: run.specs})
	return err
}

// unblock opens the tasks that waited only for the given one.
func (run *dagRun) unblock(i int) {
	run.tasks[i].unblocks = true
	for _, dependant := range run.shape.Tasks[i].Dependants {
		t := &run.tasks[dependant]
		t.blockers--
		if t.blockers == 0 {
			at, _ := slices.BinarySearch(run.open, t.place)
			run.open = slices.Insert(run.open, at, t.place)
		}
	}
}

func (run *dagRun) newCall(i int) *call {
	parents := func() []string {
		return orElse(run.graph.Outbound(run.nodesOf(run.shape.Tasks[i].Needs)), run.frame.ID)
	}
	c := newCall(run.frame, statustext.MemberName(run.frame.Name, run.specs[i].Name), &run.specs[i].Step, parents)
	// A loop's exit hook belongs to its items.
	c.hasExitHook = !c.Step.Loops()
	return c
}

// nodesOf returns the nodes of those of the given tasks that have one.
func (run *dagRun) nodesOf(indexes []int) []*api.Node {
	var found []*api.Node
	for _, i := range indexes {
		if n := run.graph.Get(run.tasks[i].id); n != nil {
			found = append(found, n)
		}
	}
	return found
}

// dependsHolds reports whether a task is to run, now that its dependencies are done or serving.
func (run *dagRun) dependsHolds(i int, interrupts interrupt.Rules) bool {
	shape := run.shape.Tasks[i]
	if shape.Depends == nil {
		return !slices.ContainsFunc(shape.Needs, func(need int) bool { return !run.hasResult(need, expr.Bare, interrupts) })
	}
	return shape.Depends.Eval(func(name string, want expr.Result) bool {
		return run.hasResult(run.shape.Index[name], want, interrupts)
	})
}

func (run *dagRun) hasResult(i int, want expr.Result, interrupts interrupt.Rules) bool {
	n := run.graph.Get(run.tasks[i].id)
	phase := graph.EffectivePhase(n)
	switch want {
	case expr.Bare:
		return phase == api.Succeeded || phase == api.Skipped || n.Daemoned || interrupts.Excuses(run.frame, &run.specs[i].Step, phase)
	case expr.Daemoned:
		return n.Daemoned
	case expr.Errored:
		return phase == api.Error
	case expr.AnySucceeded:
		items := run.graph.Numbered(n, n.Name)
		return slices.ContainsFunc(items, func(item *api.Node) bool { return graph.EffectivePhase(item) == api.Succeeded })
	case expr.AllFailed:
		items := run.graph.Numbered(n, n.Name)
		return len(items) > 0 && !slices.ContainsFunc(items, func(item *api.Node) bool { return item.Phase != api.Failed })
	}
	return phase == api.Phase(want)
}

// verdict takes a DAG's result from its targets. One that did not run inherits a
// failure from the nearest tasks that did.
func (run *dagRun) verdict(interrupts interrupt.Rules) api.Phase {
	failures := make([]api.Phase, len(run.tasks))
	for _, i := range run.order {
		switch phase := graph.EffectivePhase(run.graph.Get(run.tasks[i].id)); {
		case phase.Unsuccessful():
			failures[i] = phase
		case phase != api.Succeeded:
			for _, need := range run.shape.Tasks[i].Needs {
				failures[i] = cmp.Or(failures[i], failures[need])
			}
		}
	}
	verdict := api.Succeeded
	for _, i := range run.targets {
		// continueOn does not excuse the failure that kept a task from running.
		omitted := run.graph.Get(run.tasks[i].id).Phase == api.Omitted
		if failures[i] == "" || !omitted && interrupts.Excuses(run.frame, &run.specs[i].Step, failures[i]) {
			continue
		}
		verdict = failures[i]
		// dag.failFast only chooses between the first failure and the last. It is not the template's failFast.
		if first := run.frame.Call.Template.DAG.FailFast; first == nil || *first {
			break
		}
	}
	return verdict
}
