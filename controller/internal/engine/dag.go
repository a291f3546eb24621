package engine

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// dagRun is the state of a DAG node. Tasks are known by their index in the template.
type dagRun struct {
	frame   *frame
	graph   *plan.Graph
	specs   []spec.Task
	tasks   []task
	targets []int
	// order lists the targets and their ancestors, each after all that it depends on.
	order []int
	// open holds the places in order of the tasks that are not done and wait for no other, sorted.
	open []int
}

type task struct {
	state state
	// place is the task's index in order, and blockers counts its busy dependencies.
	// A task that no target needs has none to count down.
	place, blockers int
	// id is empty until the task has been visited and has a node.
	id   string
	call *call
	loop *loop
}

// runDAG runs each task whose dependencies have come to rest.
func (p *pass) runDAG(f *frame) error {
	if f.dag == nil {
		run, err := p.newDAG(f)
		if err != nil {
			return err
		}
		f.dag, f.members = run, nil
	}
	run, dagState := f.dag, done
	// A task that comes to rest adds later ones to the list while it is being read.
	for next := 0; next < len(run.open); next++ {
		i := run.order[run.open[next]]
		t := &run.tasks[i]
		was := t.state
		t.state = p.runTask(f, i)
		t.id, dagState = t.call.id, min(dagState, t.state)
		switch {
		case was == serving && t.state == busy:
			// A daemon is down. All that follows it must wait, even behind tasks that are done.
			f.dag = nil
			return p.runDAG(f)
		case was == busy && t.state != busy:
			run.unblock(i)
		}
		if t.state == done {
			t.call, t.loop = nil, nil
		}
	}
	run.open = slices.DeleteFunc(run.open, func(place int) bool { return run.tasks[run.order[place]].state == done })
	if dagState == busy {
		return nil
	}
	return p.endDAG(f)
}

// unblock opens the tasks that waited only for the given one.
func (run *dagRun) unblock(i int) {
	for _, dependant := range run.graph.Tasks[i].Dependants {
		t := &run.tasks[dependant]
		if t.blockers--; t.blockers == 0 {
			at, _ := slices.BinarySearch(run.open, t.place)
			run.open = slices.Insert(run.open, at, t.place)
		}
	}
}

func (p *pass) newDAG(f *frame) (*dagRun, error) {
	template, env := f.call.template, p.newScope(f).env("dag")
	run := &dagRun{frame: f, graph: template.Graph, specs: template.DAG.Tasks, tasks: make([]task, len(template.DAG.Tasks))}
	target, err := expr.Expand(template.DAG.Target, env)
	if err == nil && run.graph == nil {
		err = run.expandShape(env)
	}
	if err == nil {
		run.targets, err = run.graph.Targets(target)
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
		for _, need := range run.graph.Tasks[i].Needs {
			visit(need)
		}
		t := &run.tasks[i]
		t.place, t.blockers = len(run.order), len(run.graph.Tasks[i].Needs)
		if run.order = append(run.order, i); t.blockers == 0 {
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
	run.graph, err = plan.NewGraph(&spec.DAG{Tasks: run.specs})
	return err
}

// taskNodes returns the nodes of those of the given tasks that have one.
func (p *pass) taskNodes(run *dagRun, indexes []int) []*api.Node {
	var found []*api.Node
	for _, i := range indexes {
		if n := p.graph.Get(run.tasks[i].id); n != nil {
			found = append(found, n)
		}
	}
	return found
}

func (p *pass) runTask(f *frame, i int) state {
	run := f.dag
	t, needs := &run.tasks[i], run.graph.Tasks[i].Needs
	if t.call == nil {
		t.call = f.newCall(f.name+"."+run.specs[i].Name, &run.specs[i].Step, func() []string {
			if parents := p.graph.Outbound(p.taskNodes(run, needs)); len(parents) > 0 {
				return parents
			}
			return []string{f.id}
		})
		// A loop's exit hook belongs to its items.
		t.call.guarded = !t.call.step.Loops()
	}
	if p.find(&t.call.site) == nil {
		switch {
		case p.failingFast(f):
			return done
		case !p.mayGrow():
			return busy
		case !p.dependsHolds(run, i):
			if !p.freeze(t.call) {
				return busy
			}
			p.skip(t.call, api.Omitted, "omitted: depends condition not met")
		}
	}
	if t.call.step.Loops() {
		return p.runTaskGroup(t)
	}
	return p.runCall(t.call)
}
