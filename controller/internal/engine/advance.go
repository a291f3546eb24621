package engine

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/interrupt"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/engine/podbuild"
	"oarlock.dev/oarlock/controller/internal/engine/podresult"
	"oarlock.dev/oarlock/controller/internal/engine/resume"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/engine/walk"
)

// advance takes in what the pods say, and then walks the calls until nothing more changes.
func (d *decider) advance() {
	interrupts := interrupt.Rules{Shutdown: d.shutdown(), Graph: d.graph}
	d.clock.WakeBy(interrupts.DueAt)
	reader := podresult.Reader{
		Cache: d.pods, Plan: d.plan, Restart: d.cfg.FailedPodRestart,
		Clock: &d.clock, Asker: &d.asker, Finisher: &d.finisher, Interrupts: interrupts,
	}
	d.behind = reader.Read()
	// A shutdown overrides spec.suspend.
	if interrupts.Steps == nil && values.IsTrue(d.plan.Spec.Suspend) {
		d.waits.Add(Wait{Kind: WaitPerson, Cause: "the workflow is suspended", Until: "someone resumes it"})
		d.waits.Explain("Suspended until resumed")
		return
	}
	walker := d.newWalker(interrupts)
	for overrun := false; !d.finished(); {
		before := d.graph.Version()
		d.waits.Reset()
		d.locks.Reset()
		outcome := walker.Walk(&d.tree, overrun)
		d.starts, d.reached = walker.Builder.Starts, outcome.Reached
		if outcome.Result.IsDone() && d.windDown(outcome.Phase, interrupts.Steps).IsDone() {
			d.end(outcome.Phase, outcome.Message)
			return
		}
		switch exceeded := d.budget.Exceeded(); {
		case exceeded != nil:
			d.abort(api.Error, exceeded.Error())
		case d.graph.Version() != before:
			overrun = false
		case outcome.Starting || d.waitsOnOutside():
			return
		case len(d.reached) > 0 && !overrun:
			// Nothing will ever make room under parallelism, so the next walk lets one node past it.
			overrun = true
		default:
			d.stuck = true
			d.abort(api.Error, "the workflow waits on nothing, so it could never end; this is a bug in the controller")
		}
	}
}

func (d *decider) newWalker(interrupts interrupt.Rules) *walk.Walker {
	v := d.vars()
	w := &walk.Walker{
		Workflow: d.wf, Config: d.cfg, Plan: d.plan, Graph: d.graph, Status: d.status, Vars: v, Clock: &d.clock, Waits: &d.waits,
		Asker: &d.asker, Interrupts: interrupts, Budget: &d.budget, Locks: &d.locks, Pods: d.pods, Finisher: &d.finisher,
		Builder: podbuild.Builder{
			Workflow: d.wf, Spec: d.plan.Spec, Clock: &d.clock, Config: d.cfg, Graph: d.graph, Vars: v, Asker: &d.asker, Status: d.status,
			Repository: d.repository(), Permits: d.permits, Budget: &d.budget, Deadline: interrupts.Deadline,
		},
	}
	if d.wf.Status.EstimatedDuration != 0 {
		if answer, ok := d.asker.Answer(Need{Kind: need.Baseline}); ok {
			w.Baseline = answer.Baseline
		}
	}
	return w
}

// waitsOnOutside reports whether anything outside the run will move it on.
func (d *decider) waitsOnOutside() bool {
	return d.asker.HasAsked() || len(d.waits.List) > 0 || slices.ContainsFunc(d.graph.OpenPods(), func(id string) bool {
		n := d.graph.Get(id)
		return !n.Daemoned && !n.AwaitsPod()
	})
}

// windDown is done once a workflow whose calls are all done may end in the given phase. shutdown may be nil.
func (d *decider) windDown(phase api.Phase, shutdown *interrupt.Cause) flow.Result {
	d.finisher.CloseAll()
	// A pod that is still open is stopping, and the finished workflow must list what it stores.
	if d.graph.Pods().Open > 0 {
		return flow.Waiting(WaitPod)
	}
	// A client that follows the logs takes its cue from each pod's phase. A shutdown does not wait for that.
	if due := d.asker.PhasesDue(); shutdown == nil && !d.clock.Due(due) {
		until := "its kubelet reports its phase, or " + flow.Timestamp(due)
		return d.waits.Add(Wait{Kind: WaitTimer, Cause: "a pod that has exited is still Pending", Until: until})
	}
	return d.resources().Delete(d.graph, phase)
}

// abort ends the workflow at once, with every node that is open.
func (d *decider) abort(phase api.Phase, message string) {
	for _, n := range d.graph.Open() {
		// The node is read again, since closing the one around it may have marked it as stopping.
		d.finisher.CloseNow(d.graph.Get(n.ID), phase, message)
	}
	d.end(phase, message)
}

func (d *decider) end(phase api.Phase, message string) {
	resume.LinkStrays(d.graph, d.wf.Name, phase, message, d.clock.WholeSeconds())
	d.status.End(phase, message, d.clock.WholeSeconds(), d.plan)
}
