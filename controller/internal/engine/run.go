package engine

import (
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/permits"
	"oarlock.dev/oarlock/controller/internal/engine/podresult"
	"oarlock.dev/oarlock/controller/internal/engine/status"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/engine/walk"
	"oarlock.dev/oarlock/controller/internal/language/plan"
)

// Run is one workflow, with what has been worked out about it so far.
type Run struct {
	wf  *api.Workflow
	cfg *config.Config
	// Every change to wf goes through graph or status.
	graph  *graph.Graph
	status *status.Writer

	// plan is nil until the workflow's shared templates have arrived.
	plan    *plan.Plan
	tree    walk.Tree
	cache   vars.Cache
	pods    *podresult.Cache
	permits *permits.Held
	// sampled says that the real-time gauges of what was running at Load have been sampled.
	sampled bool
}

// Load takes ownership of wf, whose nodes are already expanded. Later calls edit its
// status, labels, annotations and spec. A bad spec fails the workflow in Decide.
func Load(wf *api.Workflow, cfg *config.Config) *Run {
	plan.DropSubmittedStatus(wf, cfg)
	g := graph.New(wf)
	r := &Run{wf: wf, cfg: cfg, graph: g, status: status.NewWriter(wf, cfg), pods: podresult.NewCache(g), permits: permits.Load(wf)}
	if _, retried := wf.Annotations[api.AnnotationFinished]; retried || wf.Status.Phase == "" {
		r.status.ClearOversize()
	}
	return r
}

// Workflow returns the workflow given to Load.
func (r *Run) Workflow() *api.Workflow { return r.wf }

// OpenPods returns the IDs of the unfinished Pod nodes.
func (r *Run) OpenPods() []string { return r.graph.OpenPods() }

// Steps returns how many steps have started and finished.
func (r *Run) Steps() Steps { return r.graph.Steps() }

// MeanNodeSize returns the bytes of names and values that a node has on average.
func (r *Run) MeanNodeSize() int { return r.graph.Bytes() / max(1, r.graph.Len()) }

// Decide moves the workflow on as far as the facts allow.
func (r *Run) Decide(now time.Time, facts Facts) Decision {
	if r.finished() {
		return Decision{}
	}
	d := r.newDecider(now, facts)
	if d.start().IsDone() && !r.finished() {
		d.advance()
	}
	if r.plan != nil {
		r.status.Persist(r.plan)
	}
	decision := d.conclude()
	if r.plan != nil && decision.Changed {
		r.status.ShowWarnings(r.plan)
		decision.Events = append(decision.Events, r.status.TakeEvents()...)
	}
	return decision
}

// Abort finishes the workflow and every open node. It works however broken the workflow is.
func (r *Run) Abort(now time.Time, phase api.Phase, message string) Decision {
	if r.finished() {
		return Decision{}
	}
	d := r.newDecider(now, nil)
	d.abort(phase, message)
	return d.conclude()
}

// KeepResults finishes the nodes whose pods have ended, less their large outputs, and moves nothing else on.
// It comes before an Abort, which would otherwise give them the workflow's fate.
func (r *Run) KeepResults(now time.Time, facts Facts) Decision {
	d := r.newDecider(now, nil)
	r.pods.KeepResults(facts, &d.finisher, now)
	return d.conclude()
}

// MarkOversize makes the workflow end for the given cause, with as little growth as it can. No more steps start, the
// running ones are left to end, the exit handlers run, and the workflow ends in Error.
func (r *Run) MarkOversize(cause string) { r.status.MarkOversize(cause) }

// Oversize returns the cause that was given to MarkOversize, or "".
func (r *Run) Oversize() string { return r.status.Oversize() }

// RefuseMetric shows in a condition why a metric was not recorded.
func (r *Run) RefuseMetric(name string, cause error) { r.status.RefuseMetric(name, cause) }

func (r *Run) finished() bool { return r.wf.Status.Phase.Finished() }

// Changes counts the edits that the Run has made to its workflow. If it is what it was at a commit, there is nothing to store.
func (r *Run) Changes() int { return r.graph.Version() + r.status.Version() }
