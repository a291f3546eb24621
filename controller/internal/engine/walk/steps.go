package walk

import (
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/interrupt"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// stepsRun is the state of a Steps node.
type stepsRun struct {
	// groups are the template's, with the tags in their steps' names expanded.
	groups [][]spec.Step
	// next is the index of the first group that is not over, and current is that group.
	next    int
	current *group
	// previous is the ID of the group before.
	previous string
	// serving holds the finished groups that have a daemon.
	serving []*group
}

// group is one list of parallel steps.
type group struct {
	calls.Position
	steps []spec.Step
	// open holds the steps that need a visit, once loaded is set.
	open   []groupStep
	loaded bool
}

// groupStep is a call, or a loop of them.
type groupStep struct {
	call *call
	loop *loop
}

// runSteps runs a template's groups, one after another.
func (w *Walker) runSteps(f *frame, _ *api.Node) flow.Result {
	if f.steps == nil {
		groups, err := namedSteps(f.Call.Template.Steps, w.Vars.InTemplate(&f.Frame).Env("steps"))
		if err != nil {
			return flow.Failed(err)
		}
		f.steps = &stepsRun{groups: groups}
		f.SetBody(groups, nil)
	}
	run := f.steps
	for _, g := range run.serving {
		if r := w.tendDaemons(g); r != flow.Serving {
			return r
		}
	}
	for run.next < len(run.groups) {
		if run.current == nil {
			run.current = run.nextGroup(w.Graph, &f.Frame)
		}
		g := run.current
		if r := w.runGroup(g); !r.IsDone() {
			return r
		}
		n := w.Graph.Get(g.ID)
		if n.Phase.Unsuccessful() {
			return w.failSteps(g, n.Message)
		}
		run.previous, run.current = g.ID, nil
		run.next++
		if w.Graph.HasDaemon(n) {
			run.serving = append(run.serving, g)
			if r := w.tendDaemons(g); r != flow.Serving {
				return r
			}
		}
	}
	return w.succeed(f, groupOutbound(w.Graph, run.previous))
}

// namedSteps expands the names of steps. It copies the groups only if some name has a tag.
func namedSteps(written [][]spec.Step, env expr.Env) ([][]spec.Step, error) {
	hasTag := func(step spec.Step) bool { return strings.Contains(step.Name, "{{") }
	if !slices.ContainsFunc(written, func(group []spec.Step) bool { return slices.ContainsFunc(group, hasTag) }) {
		return written, nil
	}
	groups, taken := make([][]spec.Step, len(written)), map[string]bool{}
	for i := range written {
		for _, step := range written[i] {
			name, err := expr.Expand(step.Name, env)
			if err != nil {
				return nil, err
			}
			if taken[name] {
				return nil, fmt.Errorf("step name '%s' is not unique", values.Excerpt(name))
			}
			step.Name, taken[name] = name, true
			groups[i] = append(groups[i], step)
		}
	}
	return groups, nil
}

func (run *stepsRun) nextGroup(g *graph.Graph, f *calls.Frame) *group {
	at := calls.Position{Name: statustext.GroupName(f.Name, run.next), In: f, Parents: childOf(f.ID)}
	if previous := run.previous; previous != "" {
		at.Parents = func() []string { return orElse(groupOutbound(g, previous), previous) }
	}
	return &group{Position: at, steps: run.groups[run.next]}
}

// orElse returns the parents of a node, or the fallback if it would have none.
func orElse(parents []string, fallback string) []string {
	if len(parents) == 0 {
		return []string{fallback}
	}
	return parents
}

func groupOutbound(g *graph.Graph, groupID string) []string {
	if groupID == "" {
		return nil
	}
	return g.Outbound(stepNodes(g, groupID))
}

// stepNodes returns the nodes of a group's steps. An empty group's child is the next group.
func stepNodes(g *graph.Graph, groupID string) []*api.Node {
	return slices.DeleteFunc(slices.Collect(g.Children(g.Get(groupID))), func(n *api.Node) bool { return n.Type == api.TypeStepGroup })
}

// runGroup moves a group on, and is done once its node has finished.
func (w *Walker) runGroup(g *group) flow.Result {
	n := find(w.Graph, &g.Position)
	if n == nil {
		if r := w.Budget.AnotherNode(); !r.IsDone() {
			return r
		}
		n = w.create(&g.Position, api.Node{Type: api.TypeStepGroup, Phase: api.Running})
	}
	if n.Phase.Finished() {
		return flow.Done
	}
	r := w.visitSteps(g)
	switch {
	case r.IsWaiting():
		return r
	case r.Err() != nil:
		w.Finisher.Finish(g.ID, api.Error, r.Err().Error())
	default:
		phase, message := g.verdict(w.Graph, w.Interrupts)
		w.Finisher.Finish(g.ID, phase, message)
	}
	return flow.Done
}

func (w *Walker) visitSteps(g *group) flow.Result {
	if !g.loaded {
		if r := w.loadGroup(g); !r.IsDone() {
			return r
		}
	}
	all := flow.Done
	g.open = slices.DeleteFunc(g.open, func(step groupStep) bool {
		var r flow.Result
		if step.loop != nil {
			r = w.runLoop(step.loop)
		} else {
			r = w.runCall(step.call)
		}
		all = all.And(r)
		return r.IsDone()
	})
	return all
}

// loadGroup expands a group's lists and checks its references, so that no step starts beside one that cannot.
func (w *Walker) loadGroup(g *group) flow.Result {
	var open []groupStep
	var empty []*calls.Call
	for i := range g.steps {
		step := groupStep{call: newCall(g.In, statustext.MemberName(g.Name, g.steps[i].Name), &g.steps[i], childOf(g.ID))}
		switch c := &step.call.Call; {
		case find(w.Graph, &c.Position) != nil:
		case c.Step.Loops():
			items, err := w.Vars.List(c)
			if err != nil {
				return flow.Failed(err)
			}
			step.loop = newLoop(w.Graph, c, g.ID, items)
			if items.Length+len(step.loop.open) == 0 {
				empty = append(empty, c)
				if r := w.freeze(c); !r.IsDone() {
					return r
				}
			}
		default:
			if err := w.Vars.CheckReferences(c); err != nil {
				return flow.Failed(err).Wrap("failed to resolve references: ")
			}
		}
		open = append(open, step)
	}
	for _, c := range empty {
		w.skip(c, api.Skipped, statustext.EmptyLoop.Message())
	}
	g.open, g.loaded = open, true
	return flow.Done
}

// verdict gives the result of a group whose steps are all done or serving.
func (g *group) verdict(nodes *graph.Graph, interrupts interrupt.Rules) (api.Phase, string) {
	if interrupts.FailingFast(g.In) {
		return api.Failed, statustext.FailFast.Message()
	}
	for _, n := range stepNodes(nodes, g.ID) {
		if broken := brokenHooks(nodes, n); len(broken) > 0 {
			return api.Error, broken[0].Message
		}
		if !n.Phase.Unsuccessful() {
			continue
		}
		if m, ok := g.In.Members()[statustext.MemberOf(g.Name, n.Name)]; ok && interrupts.Excuses(g.In, m.Step, n.Phase) {
			continue
		}
		if graph.IsBroken(n) {
			return api.Error, fmt.Sprintf("step group deemed errored due to child %s error: %s", n.Name, n.Message)
		}
		return api.Failed, fmt.Sprintf("child '%s' failed", n.ID)
	}
	return api.Succeeded, ""
}

// tendDaemons visits the daemons of a finished group. It is Serving if later steps may go on. It waits while a daemon is
// being retried. If one has failed for good, it ends the Steps node, and is done.
func (w *Walker) tendDaemons(g *group) flow.Result {
	r := w.visitSteps(g)
	switch {
	case r.Err() != nil:
		return w.failSteps(g, r.Err().Error())
	case r.IsWaiting():
		return r
	}
	// Under fail-fast or a shutdown, the current group ends the Steps node.
	interrupted := w.Interrupts.FailingFast(g.In) || w.Interrupts.ShutdownOf(g.In.Call) != nil
	if phase, message := g.verdict(w.Graph, w.Interrupts); phase.Unsuccessful() && !interrupted {
		return w.failSteps(g, message)
	}
	return flow.Serving
}

// failSteps ends a Steps node on account of one of its groups.
func (w *Walker) failSteps(g *group, message string) flow.Result {
	var outbound []string
	if !statustext.FailFast.Is(message) && w.Graph.Get(g.ID).Phase != api.Succeeded {
		outbound = groupOutbound(w.Graph, g.ID)
	}
	w.Finisher.Finish(g.In.ID, api.Failed, message, func(n *api.Node) { n.OutboundNodes = outbound })
	return flow.Done
}
