package engine

import (
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/engine/finish"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/limit"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/engine/permits"
	"oarlock.dev/oarlock/controller/internal/engine/samples"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// Decision is the result of one call of [Run.Decide].
type Decision struct {
	// Changed says that this decision edited the workflow.
	Changed bool
	// Start lists the pods to create.
	Start []Start
	// Needs lists what to fetch or do before the next decision. No need appears twice.
	Needs []Request
	// Events are to be sent once the change is committed.
	Events []Event
	// Samples are the values of the workflow's own metrics. A Run's first decision also has every real-time gauge.
	Samples []Sample
	// Waits names what the run waits on.
	Waits []Wait
	// LockRequests lists all the locks that it waits for, in the order in which to grant them. Priority is theirs.
	LockRequests []permit.Request
	Priority     int32
	// WakeAt is when to decide again if nothing else happens. Zero means never.
	WakeAt time.Time
	// Stuck says that the run waited on nothing and was ended for it, which is a bug.
	Stuck bool
}

// decider makes one Decision. It puts the parts of the engine together, and calls them in order.
type decider struct {
	*Run
	// firstVersion is the Run's version as the decision began.
	firstVersion int

	clock    flow.Clock
	waits    flow.Waits
	asker    need.Asker
	budget   limit.Budget
	locks    permits.Requests
	finisher finish.Finisher
	sources  vars.Sources

	// The rest is what advance leaves for conclude. behind lists the Pod nodes that lag behind their pods, and reached the
	// waits for room under parallelism.
	starts  []Start
	behind  []string
	reached []Wait
	stuck   bool
}

func (r *Run) newDecider(now time.Time, facts Facts) *decider {
	r.status.TakeEvents() // A decision that panicked may have left some.
	d := &decider{Run: r, firstVersion: r.Changes(), clock: flow.Clock{Now: now}}
	d.asker = need.NewAsker(facts, &d.waits)
	d.budget = limit.NewBudget(r.graph, &d.clock, &d.waits)
	d.locks = permits.Requests{Held: r.permits, Config: r.cfg, Asker: &d.asker, Waits: &d.waits}
	d.finisher = finish.Finisher{Graph: r.graph, Status: r.status, Clock: &d.clock, Asker: &d.asker}
	return d
}

// vars returns the sources of variables, which it makes when first asked. The workflow must have a plan by then.
func (d *decider) vars() *vars.Sources {
	if d.sources.Plan == nil {
		d.sources = vars.Sources{
			Workflow: d.wf, Plan: d.plan, Graph: d.graph, Argo: d.cfg.Argo, Now: d.clock.Now, Oversize: d.Oversize() != "",
			ConfigMaps: &d.asker, Meter: &d.budget.Meter, Cache: &d.cache,
		}
	}
	return &d.sources
}

func (d *decider) changed() bool { return d.Changes() != d.firstVersion }

// conclude brings the status up to date with the nodes, and returns the Decision.
func (d *decider) conclude() Decision {
	d.permits.ReleaseFinished(d.graph)
	var out Decision
	if d.finished() {
		d.permits.Show(d.status)
	} else {
		out = d.whatIsNext()
	}
	changes := d.graph.Flush()
	out.Samples = d.sample(changes)
	for _, change := range changes {
		if change.After.Phase.Finished() {
			d.pods.Forget(change.After.ID)
		}
		d.status.AnnounceNode(change)
	}
	if d.finished() {
		d.graph.SumDownstream()
		d.graph.Flush()
		d.status.AnnounceEnd()
	}
	if d.finished() || d.changed() {
		d.status.Summarize(d.graph)
	}
	out.Changed, out.Events, out.Stuck = d.changed(), d.status.TakeEvents(), d.stuck
	return out
}

// whatIsNext returns what an unfinished workflow asks for and waits on, and shows the waits in its status.
func (d *decider) whatIsNext() Decision {
	out := Decision{Needs: d.asker.Requests, LockRequests: d.locks.Open(d.graph)}
	if len(out.LockRequests) > 0 && d.plan.Spec.Priority != nil {
		out.Priority = *d.plan.Spec.Priority
	}
	// A decision that asks for something is followed by another, which may run into the same waits. So it shows none.
	if len(out.Needs) == 0 {
		d.locks.RecordWaiting(out.LockRequests, d.changed())
	}
	d.permits.Show(d.status)
	out.Start = slices.DeleteFunc(d.starts, func(s Start) bool { return !d.graph.Get(s.NodeID).AwaitsPod() })
	// What open pods say is recorded for free along with another change, or else once it has lasted.
	if d.changed() || d.pods.AnyHasLasted(d.behind, &d.clock) {
		for _, id := range d.behind {
			d.pods.RecordNow(id, d.clock.Now)
		}
	}
	d.pods.ListWaits(&d.waits)
	if len(out.Needs) == 0 && len(out.Start) == 0 {
		d.status.SetMessage(d.waits.Cause)
	}
	out.Waits, out.WakeAt = d.waits.List, d.clock.WakeAt
	out.Waits = append(out.Waits, d.reached...)
	return out
}

func (d *decider) sample(changes []graph.Change) []Sample {
	if d.plan == nil || d.wf.Status.StartedAt.IsZero() {
		return nil
	}
	d.budget.Meter.Walked = 0 // From here on it counts the metrics alone.
	sampler := samples.Sampler{Vars: d.vars(), Status: d.status}
	if !d.sampled {
		d.sampled = true
		sampler.Running()
	}
	sampler.Changes(changes)
	return sampler.Samples
}
