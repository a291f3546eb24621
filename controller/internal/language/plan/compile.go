package plan

import (
	"encoding/json"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Plan is a workflow that is ready to run.
type Plan struct {
	// Spec is the merged spec that the workflow runs by. It is read-only. Its Templates are empty: Resolve finds those.
	Spec *spec.Workflow

	name         string
	layers       *layers
	templateSets map[Scope]*templateSet
	// stored is status.storedTemplates: the shared templates that earlier reconciles have frozen.
	stored   map[string]json.RawMessage
	resolved map[templateID]*Template
	// templateDefaults is Spec.TemplateDefaults as a JSON tree, ready to be merged.
	templateDefaults object
	// inlined holds the inline templates that have been called. Its keys point into the enclosing templates.
	inlined map[*spec.Template]*Template
	// inherited counts the bytes that templates have taken from defaults.
	inherited int
	// sharedValues counts the JSON values of the shared templates that the Plan holds.
	sharedValues int
	unsaved      changes
	// warnings holds the tolerated faults until TakeWarnings takes them.
	warnings Faults
}

// Compile prepares a workflow to run, and does not edit it. It returns one of three things: a Plan, the shared
// templates that lib has yet to fetch, or the reasons why the workflow cannot run.
//
// A workflow that a controller has started is not merged or validated again, and needs no lib.
func Compile(wf *api.Workflow, cfg *config.Config, lib Library) (p *Plan, missing []Ref, faults Faults) {
	p, missing, all := compile(wf, cfg, lib, running)
	if len(missing) > 0 {
		return nil, missing, nil
	}
	if faults = all.Errors(); len(faults) > 0 {
		return nil, nil, faults
	}
	return p, nil, nil
}

// Purpose says what a linted object is for, and so how complete it must be.
type Purpose int

const (
	// running is the purpose of Compile. It is like Submitted, but spends no time on warnings.
	running Purpose = iota
	// Submitted is a workflow that is about to run.
	Submitted
	// Local is like Submitted, for the local cluster, which pulls no images.
	Local
	// Draft is a workflow whose parameters may be given when it is submitted.
	Draft
	// Shared is a WorkflowTemplate or ClusterWorkflowTemplate.
	Shared
)

// Lint returns every fault of a workflow or shared template, and warnings. Its errors are those for which a controller
// with the same settings refuses the workflow. lib must never answer "not fetched yet".
func Lint(wf *api.Workflow, settings config.Settings, purpose Purpose, lib Library) Faults {
	_, _, faults := compile(wf, &config.Config{Settings: settings}, lib, purpose)
	return faults.forLint()
}

// newFaultList returns an empty list for the faults of one template.
func (p *Plan) newFaultList() *faultList { return &faultList{strict: p.layers.cfg.StrictFields} }

func compile(wf *api.Workflow, cfg *config.Config, lib Library, purpose Purpose) (*Plan, []Ref, Faults) {
	r := faultList{strict: cfg.StrictFields, dropsWarnings: purpose == running}
	p := &Plan{name: wf.Name, stored: wf.Status.StoredTemplates, resolved: map[templateID]*Template{}}
	p.inlined = map[*spec.Template]*Template{}
	p.layers = readLayers(wf, cfg, &r)
	if refusal := p.layers.checkRestrictions(); refusal != nil {
		return nil, nil, refusal
	}
	// A phase alone does not prove that a controller has validated the workflow. It may have been submitted with that
	// phase. And under a restriction, a workflow that was validated has a stored spec.
	lacksStoredSpec := cfg.TemplateReferencing != "" && len(wf.Status.StoredWorkflowTemplateSpec) == 0
	started := wf.Status.Phase != "" && !StatusIsSubmitted(wf) && !lacksStoredSpec
	s, missing := p.layers.flatten(started, lib, &p.unsaved, &r)
	if s == nil {
		return nil, missing, r.faults
	}
	p.Spec = new(s.Workflow)
	p.Spec.Synchronization = s.Synchronization.AsLists()
	p.templateSets = map[Scope]*templateSet{{}: newTemplateSet(s, p.layers.origin("templates"))}
	if p.Spec.TemplateDefaults != nil {
		p.templateDefaults = parseObject(encode(p.Spec.TemplateDefaults))
	}
	if !started {
		missing = validate(p, wf, lib, purpose, &r)
		p.warnings = r.faults.tolerated()
	}
	return p, missing, r.faults
}
