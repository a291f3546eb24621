package engine

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// Run is one workflow, with what has been worked out about it so far.
type Run struct {
	wf    *api.Workflow
	cfg   *config.Config
	graph *graph.Graph

	// plan is nil until the workflow's shared templates have arrived.
	plan *plan.Plan
	// fetched holds the workflow parameters that come from ConfigMaps.
	fetched map[string]string
	// entry and exit are the two trees of calls. They hold only what is unfinished.
	entry, exit *call
	// watches holds what each open Pod node's pod was last found to say.
	watches map[string]*watch
	// lastList spares nested loops from each parsing and holding the same list.
	lastList parsedList
	// record is nil unless the workflow has asked for a permit. recordChanged says that the workflow does not show it yet.
	record        *permit.Record
	recordChanged bool
	// measured says that the real-time gauges of what was running at Load have been sampled.
	measured bool
	// warnings are those of pods, which wait for a write that can carry them.
	warnings []string
}

// Load takes ownership of wf, whose nodes are already expanded. Later calls edit its
// status, labels, annotations and spec. A bad spec fails the workflow in Step.
func Load(wf *api.Workflow, cfg *config.Config) *Run {
	plan.DropSubmittedStatus(wf, cfg)
	r := &Run{wf: wf, cfg: cfg, graph: graph.New(wf), fetched: map[string]string{}, watches: map[string]*watch{}}
	r.loadRecord()
	if _, retried := wf.Annotations[api.AnnotationFinished]; retried || wf.Status.Phase == "" {
		r.clearOversize()
	}
	return r
}

// Workflow returns the workflow given to Load.
func (r *Run) Workflow() *api.Workflow { return r.wf }

// OpenPods returns the IDs of the unfinished Pod nodes.
func (r *Run) OpenPods() []string { return r.graph.OpenPods() }

// Decide moves the workflow on as far as the facts allow.
func (r *Run) Decide(now time.Time, facts Facts) Decision {
	if r.wf.Status.Phase.Finished() {
		return Decision{}
	}
	p := r.newPass(now, facts)
	if p.prepare() {
		p.advance()
	}
	if r.plan != nil && r.plan.Persist(r.wf) {
		p.out.Changed = true
	}
	out := p.decide()
	r.showWarnings(&out)
	return out
}

// Abort finishes the workflow and every open node. It works however broken the workflow is.
func (r *Run) Abort(now time.Time, phase api.Phase, message string) Decision {
	if r.wf.Status.Phase.Finished() {
		return Decision{}
	}
	p := r.newPass(now, nil)
	p.abort(phase, message)
	return p.decide()
}

// KeepResults finishes the nodes whose pods have ended, less their large outputs, and moves nothing else on.
// It comes before an Abort, which would otherwise give them the workflow's fate.
func (r *Run) KeepResults(now time.Time, facts Facts) Decision {
	p := r.newPass(now, nil)
	for _, id := range r.graph.OpenPods() {
		n, fact := r.graph.Get(id), facts.Pod(id)
		if fact.Pod == nil || n.Phase.Finished() || n.AwaitsPod() || n.Stopping() {
			continue
		}
		outcome := pod.Assess(fact.Pod, fact.Report, now)
		if outcome.NeedsReport && fact.Pod.Status.Phase == corev1.PodSucceeded {
			outcome = pod.Outcome{Phase: api.Succeeded, Message: "its outputs were not kept", HostNodeName: fact.Pod.Spec.NodeName}
		}
		if outcome.Phase.Finished() {
			p.recordContainers(n, &outcome)
			p.finish(id, outcome.Phase, outcome.Message, func(n *api.Node) {
				n.Outputs, n.ResourcesDuration, n.HostNodeName = outcome.Outputs, outcome.ResourcesDuration, outcome.HostNodeName
				dropLargeOutputs(n)
			})
		}
	}
	return p.decide()
}

// advance takes in what the pods say, and then walks the calls until nothing more changes.
func (p *pass) advance() {
	p.watchPods()
	if p.suspended() {
		p.wait(Wait{Kind: WaitPerson, Cause: "the workflow is suspended", Until: "someone resumes it"})
		p.explain("Suspended until resumed")
		return
	}
	for !p.finished() {
		before, forced := p.graph.Version(), p.forceSlot
		p.out.Waits, p.walk = p.out.Waits[:0], walk{}
		p.runWorkflow()
		switch limit := p.overLimit(); {
		case p.finished():
		case limit != "":
			p.abort(api.Error, limit)
		case p.graph.Version() != before:
			p.forceSlot = false
		case p.expectsNews():
			return
		case p.held != nil && !forced:
			p.forceSlot = true
		default:
			p.out.Stuck = true
			p.abort(api.Error, "the workflow waits on nothing, so it could never end; this is a bug in the controller")
		}
	}
}

// expectsNews reports whether anything outside the run will move it on.
func (p *pass) expectsNews() bool {
	if len(p.out.Needs) > 0 || len(p.out.Waits) > 0 || p.starting {
		return true
	}
	for _, id := range p.graph.OpenPods() {
		if n := p.graph.Get(id); !n.Daemoned && !n.AwaitsPod() {
			return true
		}
	}
	return false
}
