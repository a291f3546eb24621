package engine

import (
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/estimate"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/interrupt"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/engine/permits"
	"oarlock.dev/oarlock/controller/internal/engine/repository"
	"oarlock.dev/oarlock/controller/internal/engine/resources"
	"oarlock.dev/oarlock/controller/internal/engine/resume"
	"oarlock.dev/oarlock/controller/internal/engine/walk"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// start does all that must precede the first node. It is done once the workflow is running, or has ended for a fault.
// Each stage is quickly done in every later decision.
func (d *decider) start() flow.Result {
	stages := [...]func(*decider) flow.Result{
		(*decider).compile, (*decider).fetchParameters, (*decider).findRepository, (*decider).resumeAfterRetry,
		(*decider).begin, (*decider).takePermits, (*decider).setStartTime, (*decider).createResources,
	}
	for _, stage := range stages {
		if r := stage(d); !r.IsDone() || d.finished() {
			return r
		}
	}
	if d.wf.Status.Phase != api.Running {
		d.status.AnnounceStart()
	}
	d.status.SetPhase(api.Running)
	return flow.Done
}

// shutdown returns what must end now.
func (d *decider) shutdown() interrupt.Shutdown {
	return interrupt.Decide(d.wf, d.plan, d.Oversize(), d.clock.Now)
}

// shutdownOfSteps returns why the steps must end now. If they need not, it asks to be woken at the deadline.
func (d *decider) shutdownOfSteps() *interrupt.Cause {
	s := d.shutdown()
	d.clock.WakeBy(s.DueAt)
	return s.Steps
}

// endOn ends the workflow in the given phase if a stage has failed. It also ends one that is shut down while a stage waits
// with nothing left to ask, since that workflow would never be walked.
func (d *decider) endOn(r flow.Result, phase api.Phase) flow.Result {
	if err := r.Err(); err != nil {
		d.abort(phase, err.Error())
		return flow.Done
	}
	if r.IsWaiting() {
		if cause := d.shutdownOfSteps(); cause != nil && !d.asker.HasAsked() {
			d.abort(api.Failed, cause.Message())
			return flow.Done
		}
	}
	return r
}

func (d *decider) compile() flow.Result {
	var missing []plan.Ref
	var faults plan.Faults
	if d.plan == nil {
		d.plan, missing, faults = plan.Compile(d.wf, d.cfg, d.asker.Library)
		if d.plan != nil {
			d.graph.PruneEdges()
			d.status.Persist(d.plan)
		}
	}
	if d.plan != nil {
		d.plan.ForgetShared()
		missing, faults = d.plan.Verify(d.asker.Library)
	}
	r := d.asker.Templates(missing)
	if r.Err() == nil && len(faults) > 0 {
		return d.endOn(flow.Failed(faults), faults.Phase())
	}
	return d.endOn(r, api.Error)
}

func (d *decider) fetchParameters() flow.Result {
	starting := d.wf.Status.Phase == "" || resume.Needed(d.wf)
	fetched, r := d.vars().FetchParameters(starting)
	if fetched.NewValues {
		// The calls hold lists and names that were expanded with the old values.
		d.tree = walk.Tree{}
	}
	if fetched.StoredTemplates != nil {
		d.status.Update(func(wf *api.Workflow) { wf.Status.StoredTemplates = fetched.StoredTemplates })
	}
	return d.endOn(r.Wrap("failed to set global parameters: "), api.Failed)
}

// findRepository finds the artifact repository at once if the workflow names one. Any other is found when a pod needs it.
func (d *decider) findRepository() flow.Result {
	if d.plan.Spec.ArtifactRepositoryRef == nil {
		return flow.Done
	}
	_, r := d.repository().Find()
	return d.endOn(r.Wrap("failed to resolve artifact repository: "), api.Error)
}

func (d *decider) repository() repository.Finder {
	return repository.Finder{Workflow: d.wf, Spec: d.plan.Spec, Config: d.cfg, Vars: d.vars(), Status: d.status, Asker: &d.asker}
}

func (d *decider) resumeAfterRetry() flow.Result {
	if !resume.Needed(d.wf) {
		return flow.Done
	}
	resume.Rewind(d.graph, d.plan, d.wf)
	d.status.Reopen()
	if d.wf.Status.Outputs == nil {
		// A memoized resubmit copies the nodes, but not the global outputs that they had set.
		for _, n := range d.graph.InRunOrder(d.wf.Name) {
			if n.Phase.Finished() && n.Type != api.TypeRetry {
				d.status.ExportOutputs(n.Outputs)
			}
		}
	}
	return flow.Done
}

// begin moves a workflow that has no phase to Pending.
func (d *decider) begin() flow.Result {
	if d.wf.Status.Phase != "" {
		return flow.Done
	}
	created := d.wf.CreationTimestamp
	start := flow.SurelyAfter(created, d.cfg.InitialDelay)
	if d.cfg.InitialDelay > 0 && d.shutdownOfSteps() == nil && !d.clock.Due(start) {
		return d.waits.Add(Wait{Kind: WaitTimer, Cause: "the controller's initialDelay", Since: created.Time, Until: flow.Timestamp(start)})
	}
	if err := d.status.ApplyMetadata(d.plan.Spec, d.vars().InSpec().Env); err != nil {
		return d.endOn(flow.Failed(err), api.Error)
	}
	format := "v2"
	if d.cfg.PodNames == "v1" {
		format = "v1"
	}
	d.status.SetAnnotation(api.AnnotationPodNameFormat, format)
	d.status.SetPhase(api.Pending)
	return flow.Done
}

// takePermits takes the workflow's parallelism permits and then its locks. In the other order, the holder of a lock could
// wait for the permit of a workflow that waits for that lock.
func (d *decider) takePermits() flow.Result {
	workflow := d.plan.Spec
	r := d.locks.TakeParallelism()
	if r.IsDone() && workflow.Synchronization.Asks() && !d.permits.Holds(permit.Workflow) {
		var locks []permit.Lock
		if locks, r = permits.Expand(workflow.Synchronization, d.wf.Namespace, d.vars().InSpec()); r.IsDone() {
			r = d.locks.TakeForWorkflow(locks)
		}
	}
	// An exit handler may not run without them, so for its sake a stopped workflow waits on.
	if _, hasHandler := calls.ExitHook(workflow.OnExit, workflow.Hooks); hasHandler && r.IsWaiting() && d.shutdown().ExitHandlers == nil {
		return r
	}
	return d.endOn(r.Wrap("Failed to acquire the synchronization lock. "), api.Failed)
}

// setStartTime sets startedAt, and with it the estimated duration of a workflow that has an origin.
func (d *decider) setStartTime() flow.Result {
	if !d.wf.Status.StartedAt.IsZero() {
		return flow.Done
	}
	if !d.cfg.Upkeep.SkipEstimates && estimate.OriginLabel(d.wf.Labels) != "" {
		answer, r := d.asker.Get(Need{Kind: need.Baseline})
		if r.IsWaiting() {
			return r
		}
		if answer.Baseline != nil {
			d.status.Update(func(wf *api.Workflow) { wf.Status.EstimatedDuration = answer.Baseline.Workflow() })
		}
	}
	d.status.Update(func(wf *api.Workflow) { wf.Status.StartedAt = d.clock.WholeSeconds() })
	return flow.Done
}

// createResources creates a Pending workflow's PVCs and PDB.
func (d *decider) createResources() flow.Result {
	if d.wf.Status.Phase != api.Pending || d.shutdown().ExitHandlers != nil {
		return flow.Done
	}
	r := d.resources().Create(d.vars())
	switch {
	case r.Err() != nil:
		// Argo makes these after it has announced the start, and listeners expect both events.
		d.status.AnnounceStart()
		return d.endOn(r, api.Error)
	case r.IsWaiting() && !d.asker.HasAsked() && d.shutdownOfSteps() != nil:
		// A workflow that is shut down does not wait for a refusal to pass. It goes on to its exit handler.
		return flow.Done
	}
	return r
}

func (d *decider) resources() resources.Owner {
	return resources.Owner{Workflow: d.wf, Spec: d.plan.Spec, Status: d.status, Asker: &d.asker}
}
