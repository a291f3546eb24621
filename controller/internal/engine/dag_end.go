package engine

import (
	"cmp"
	"fmt"

	"oarlock.dev/oarlock/controller/api"
)

// endDAG finishes a DAG whose tasks have all come to rest.
func (p *pass) endDAG(f *frame) error {
	run := f.dag
	if p.failingFast(f) {
		p.finish(f.id, api.Failed, failFastMessage, func(n *api.Node) { n.OutboundNodes = nil })
		return nil
	}
	phase := p.dagVerdict(f)
	if h := p.halt(f.call.exitHandler); h != nil && h.shutdown != "" {
		phase = api.Failed
	}
	outbound := p.graph.Outbound(p.taskNodes(run, run.targets))
	if phase.Unsuccessful() {
		p.finish(f.id, phase, "", func(n *api.Node) { n.OutboundNodes = outbound })
		return nil
	}
	for _, n := range p.taskNodes(run, run.order) {
		if hook := p.brokenHook(n, false); hook != nil {
			return fmt.Errorf("hook %s: %s", hook.DisplayName, hook.Message)
		}
	}
	return p.succeed(f, outbound)
}

// dagVerdict takes a DAG's result from its targets. One that did not run inherits a
// failure from the nearest tasks that did.
func (p *pass) dagVerdict(f *frame) api.Phase {
	run := f.dag
	failures := make([]api.Phase, len(run.tasks))
	for _, i := range run.order {
		switch phase := result(p.graph.Get(run.tasks[i].id)); {
		case phase.Unsuccessful():
			failures[i] = phase
		case phase != api.Succeeded:
			for _, need := range run.graph.Tasks[i].Needs {
				failures[i] = cmp.Or(failures[i], failures[need])
			}
		}
	}
	verdict := api.Succeeded
	for _, i := range run.targets {
		// continueOn does not excuse the failure that kept a task from running.
		omitted := p.graph.Get(run.tasks[i].id).Phase == api.Omitted
		if failures[i] == "" || !omitted && p.excused(f, &run.specs[i].Step, failures[i]) {
			continue
		}
		if verdict = failures[i]; f.call.template.DAG.FailFast == nil || *f.call.template.DAG.FailFast {
			break
		}
	}
	return verdict
}
