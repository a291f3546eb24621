package engine

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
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
	site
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

func groupName(boundary string, index int) string { return boundary + "[" + strconv.Itoa(index) + "]" }

// runSteps runs a template's groups, one after another.
func (p *pass) runSteps(f *frame) error {
	if f.steps == nil {
		groups, err := namedSteps(f.call.template.Steps, p.newScope(f).env("steps"))
		if err != nil {
			return err
		}
		f.steps, f.members = &stepsRun{groups: groups}, nil
	}
	run := f.steps
	for _, g := range run.serving {
		if !p.tendDaemons(f, g) {
			return nil
		}
	}
	for ; run.next < len(run.groups); run.next++ {
		if run.current == nil {
			run.current = p.newGroup(f, run.next)
		}
		g := run.current
		n := p.runGroup(f, g)
		if n == nil || !n.Phase.Finished() {
			return nil
		}
		if n.Phase.Unsuccessful() {
			p.failSteps(f, n, n.Message)
			return nil
		}
		run.previous, run.current = g.id, nil
		if p.hasDaemon(n) {
			if run.serving = append(run.serving, g); !p.tendDaemons(f, g) {
				run.next++
				return nil
			}
		}
	}
	return p.succeed(f, p.groupOutbound(run.previous))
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
				return nil, fmt.Errorf("step name '%s' is not unique", excerpt(name))
			}
			step.Name, taken[name] = name, true
			groups[i] = append(groups[i], step)
		}
	}
	return groups, nil
}

func (p *pass) newGroup(f *frame, index int) *group {
	g := &group{site: site{name: groupName(f.name, index), in: f, parents: childOf(f.id)}, steps: f.steps.groups[index]}
	if previous := f.steps.previous; previous != "" {
		g.parents = func() []string {
			if outbound := p.groupOutbound(previous); len(outbound) > 0 {
				return outbound
			}
			return []string{previous}
		}
	}
	return g
}

func (p *pass) groupOutbound(id string) []string {
	if id == "" {
		return nil
	}
	return p.graph.Outbound(p.stepNodes(p.graph.Get(id)))
}

// stepNodes returns the nodes of a group's steps. An empty group's child is the next group.
func (p *pass) stepNodes(group *api.Node) []*api.Node {
	return slices.DeleteFunc(slices.Collect(p.graph.Children(group)), func(n *api.Node) bool { return n.Type == api.TypeStepGroup })
}

// runGroup moves a group on and returns its node, or nil if it has none yet.
func (p *pass) runGroup(f *frame, g *group) *api.Node {
	n := p.find(&g.site)
	if n == nil {
		if !p.mayGrow() {
			return nil
		}
		n = p.create(&g.site, api.Node{Type: api.TypeStepGroup, Phase: api.Running})
	}
	if n.Phase.Finished() {
		return n
	}
	switch groupState, err := p.visitSteps(f, g); {
	case err != nil:
		p.finish(g.id, api.Error, err.Error())
	case groupState != busy:
		phase, message := p.groupVerdict(f, g)
		p.finish(g.id, phase, message)
	}
	return p.graph.Get(g.id)
}

func (p *pass) visitSteps(f *frame, g *group) (state, error) {
	if !g.loaded {
		if err := p.loadGroup(f, g); errors.Is(err, errNotYet) {
			return busy, nil
		} else if err != nil {
			return done, err
		}
	}
	groupState := done
	g.open = slices.DeleteFunc(g.open, func(step groupStep) bool {
		var s state
		if step.loop != nil {
			s = p.runLoop(step.loop)
		} else {
			s = p.runCall(step.call)
		}
		groupState = min(groupState, s)
		return s == done
	})
	return groupState, nil
}

// loadGroup expands a group's lists and checks its references, so that no step starts
// beside one that cannot.
func (p *pass) loadGroup(f *frame, g *group) error {
	var open []groupStep
	var empty []*call
	for i := range g.steps {
		c := f.newCall(g.name+"."+g.steps[i].Name, &g.steps[i], childOf(g.id))
		step := groupStep{call: c}
		switch {
		case p.find(&c.site) != nil:
		case c.step.Loops():
			items, err := p.expandList(c)
			if err != nil {
				return err
			}
			if step.loop = p.newLoop(c, p.graph.Get(g.id), items); items.length+len(step.loop.open) == 0 {
				if empty = append(empty, c); !p.freeze(c) {
					return errNotYet
				}
			}
		default:
			if err := p.checkReferences(c); err != nil {
				return fmt.Errorf("failed to resolve references: %w", err)
			}
		}
		open = append(open, step)
	}
	for _, c := range empty {
		p.skip(c, api.Skipped, emptyLoopMessage)
	}
	g.open, g.loaded = open, true
	return nil
}

func (p *pass) checkReferences(c *call) error {
	s := p.callScope(c)
	if _, holds, err := s.when(c.step.When); err != nil || !holds {
		return err
	}
	for _, argument := range c.step.Arguments.Parameters {
		if _, err := s.argument(&argument); err != nil && !s.namesAbsent(&argument) {
			return err
		}
	}
	return nil
}

// groupVerdict gives the result of a group whose steps have all come to rest.
func (p *pass) groupVerdict(f *frame, g *group) (api.Phase, string) {
	if p.failingFast(f) {
		return api.Failed, failFastMessage
	}
	for _, n := range p.stepNodes(p.graph.Get(g.id)) {
		if hook := p.brokenHook(n, true); hook != nil {
			return api.Error, hook.Message
		}
		if !n.Phase.Unsuccessful() {
			continue
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(n.Name, g.name+"."), "(")
		if m, ok := f.allMembers()[name]; ok && p.excused(f, m.step, n.Phase) {
			continue
		}
		if broken(n) {
			return api.Error, fmt.Sprintf("step group deemed errored due to child %s error: %s", n.Name, n.Message)
		}
		return api.Failed, fmt.Sprintf("child '%s' failed", n.ID)
	}
	return api.Succeeded, ""
}

// tendDaemons visits a finished group's daemons, and reports whether later steps may go
// on. They wait for one that is being retried, and end with one that has failed for good.
func (p *pass) tendDaemons(f *frame, g *group) bool {
	groupState, err := p.visitSteps(f, g)
	if err != nil {
		p.failSteps(f, p.graph.Get(g.id), err.Error())
	}
	if err != nil || groupState == busy {
		return false
	}
	// Under failFast, the current group sees to it.
	if phase, message := p.groupVerdict(f, g); phase.Unsuccessful() && !p.failingFast(f) && p.halt(f.call.exitHandler) == nil {
		p.failSteps(f, p.graph.Get(g.id), message)
		return false
	}
	return true
}

func (p *pass) failSteps(f *frame, last *api.Node, message string) {
	p.finish(f.id, api.Failed, message, func(n *api.Node) {
		if n.OutboundNodes = nil; message != failFastMessage && last.Phase != api.Succeeded {
			n.OutboundNodes = p.groupOutbound(last.ID)
		}
	})
}
