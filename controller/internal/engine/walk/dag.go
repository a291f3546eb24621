package walk

import (
	"fmt"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// runDAG runs each task whose dependencies are done or serving.
func (w *Walker) runDAG(f *frame, n *api.Node) flow.Result {
	if f.dag == nil {
		f.SetBody(nil, nil)
		run, err := newDAG(w.Graph, &f.Frame, w.Vars.InTemplate(&f.Frame).Env("dag"))
		if err != nil {
			return flow.Failed(err)
		}
		f.dag = run
		f.SetBody(nil, run.specs)
	}
	run, all := f.dag, flow.Done
	// A task that stops waiting adds later ones to the list while it is being read.
	for next := 0; next < len(run.open); next++ {
		i := run.order[run.open[next]]
		t := &run.tasks[i]
		r := w.runTask(run, i)
		t.id, all = t.call.ID, all.And(r)
		switch {
		case t.unblocks && r.IsWaiting():
			// A daemon is down. All that follows it must wait, even behind tasks that are done.
			f.dag = nil
			return w.runDAG(f, n)
		case !t.unblocks && !r.IsWaiting():
			run.unblock(i)
		}
		if r.IsDone() {
			t.call, t.loop, t.done = nil, nil, true
		}
	}
	run.open = slices.DeleteFunc(run.open, func(place int) bool { return run.tasks[run.order[place]].done })
	if all.IsWaiting() {
		return all
	}
	return w.endDAG(f)
}

func (w *Walker) runTask(run *dagRun, i int) flow.Result {
	t := &run.tasks[i]
	if t.call == nil {
		t.call = run.newCall(i)
	}
	if c := &t.call.Call; find(w.Graph, &c.Position) == nil {
		if w.Interrupts.FailsFast(c) {
			return flow.Done
		}
		r := w.Budget.AnotherNode()
		if r.IsDone() && !run.dependsHolds(i, w.Interrupts) {
			r = w.freezeAndSkip(c, api.Omitted, "omitted: depends condition not met")
		}
		if !r.IsDone() {
			return r
		}
	}
	if t.call.Step.Loops() {
		return w.runTaskGroup(t)
	}
	return w.runCall(t.call)
}

// endDAG finishes a DAG whose tasks are all done or serving.
func (w *Walker) endDAG(f *frame) flow.Result {
	run := f.dag
	if w.Interrupts.FailingFast(&f.Frame) {
		w.Finisher.Finish(f.ID, api.Failed, statustext.FailFast.Message(), func(n *api.Node) { n.OutboundNodes = nil })
		return flow.Done
	}
	phase := run.verdict(w.Interrupts)
	if w.Interrupts.FailsDAG(f.Call) {
		phase = api.Failed
	}
	outbound := w.Graph.Outbound(run.nodesOf(run.targets))
	if phase.Unsuccessful() {
		w.Finisher.Finish(f.ID, phase, "", func(n *api.Node) { n.OutboundNodes = outbound })
		return flow.Done
	}
	for _, n := range run.nodesOf(run.order) {
		for _, hook := range brokenHooks(w.Graph, n) {
			// A task's exit hook does not count against the DAG.
			if hook.Name != statustext.ExitHookName(n.Name) {
				return flow.Failed(fmt.Errorf("hook %s: %s", hook.DisplayName, hook.Message))
			}
		}
	}
	return w.succeed(f, outbound)
}
