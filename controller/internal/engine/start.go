package engine

import (
	"errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
)

// errNotYet says that something has been asked for, or is waited on.
var errNotYet = errors.New("not known yet")

// prepare does all that must precede the first node, and reports whether the workflow is running.
func (p *pass) prepare() bool {
	if !p.compile() {
		p.stopIfBlocked()
		return false
	}
	if err := p.fetchParameters(); err != nil {
		if !errors.Is(err, errNotYet) {
			p.abort(api.Failed, "failed to set global parameters: "+err.Error())
		}
		p.stopIfBlocked()
		return false
	}
	if !p.checkRepository() {
		return false
	}
	if p.wasRetried() {
		p.takeUp()
	}
	if p.wf.Status.Phase == "" && !p.begin() || !p.admitted() {
		return false
	}
	if p.wf.Status.StartedAt.IsZero() {
		if !p.estimate() {
			return false
		}
		p.wf.Status.StartedAt, p.out.Changed = p.stamp, true
	}
	if !p.ensureResources() {
		return false
	}
	if p.wf.Status.Phase != api.Running {
		p.announceStart()
	}
	p.setPhase(api.Running)
	return true
}

func (p *pass) compile() bool {
	var missing []plan.Ref
	var faults plan.Faults
	if p.plan == nil {
		if p.plan, missing, faults = plan.Compile(p.wf, p.cfg, p.library); p.plan != nil {
			p.graph.PruneEdges()
			p.out.Changed = p.plan.Persist(p.wf)
		}
	}
	if p.plan != nil {
		p.plan.ForgetShared()
		missing, faults = p.plan.Verify(p.library)
	}
	if err := p.askTemplates(missing); err != nil {
		p.abort(api.Error, err.Error())
	} else if len(faults) > 0 {
		p.abort(faults.Phase(), faults.Error())
	}
	return len(missing) == 0 && !p.finished()
}

func templateNeed(ref plan.Ref) Need {
	if ref.Cluster {
		return Need{Kind: NeedClusterTemplate, Name: ref.Name}
	}
	return Need{Kind: NeedTemplate, Name: ref.Name}
}

// library is a plan.Library of this pass's answers.
func (p *pass) library(ref plan.Ref) (*api.WorkflowTemplate, bool) {
	answer, ok := p.facts.Answer(templateNeed(ref))
	return answer.Template, ok && answer.Err == ""
}

// noLibrary knows no template, so that only those already frozen resolve.
func noLibrary(plan.Ref) (*api.WorkflowTemplate, bool) { return nil, false }

// askTemplates asks for shared templates, and fails if one can never be read.
func (p *pass) askTemplates(refs []plan.Ref) error {
	for _, ref := range refs {
		need := templateNeed(ref)
		if answer, ok := p.ask(Request{Need: need}); ok && answer.Err != "" {
			return need.failure(answer)
		}
	}
	return nil
}

// begin moves a workflow that has no phase to Pending.
func (p *pass) begin() bool {
	if start := surelyAfter(p.wf.CreationTimestamp, p.cfg.InitialDelay); p.cfg.InitialDelay > 0 && p.halt(false) == nil && !p.due(start) {
		p.wait(Wait{Kind: WaitTimer, Cause: "the controller's initialDelay", Since: p.wf.CreationTimestamp.Time, Until: timestamp(start)})
		return false
	}
	if err := p.applyMetadata(); err != nil {
		p.abort(api.Error, err.Error())
		return false
	}
	format := "v2"
	if p.cfg.PodNames == "v1" {
		format = "v1"
	}
	p.setKey(&p.wf.Annotations, api.AnnotationPodNameFormat, format)
	p.setPhase(api.Pending)
	return true
}
