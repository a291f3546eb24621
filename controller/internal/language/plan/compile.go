package plan

import (
	"encoding/json"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Plan is a workflow that is ready to run.
type Plan struct {
	// Spec is what executes. It is read-only, and has no Templates: Resolve finds those.
	Spec *spec.Workflow

	name    string
	layers  *layers
	shelves map[Scope]*shelf
	// stored are the templates that earlier passes froze.
	stored   map[string]json.RawMessage
	resolved map[templateID]*Template
	// templateDefaults is the tree of Spec.TemplateDefaults.
	templateDefaults object
	// inlined holds the inline templates that have been called, by how they were written.
	inlined map[*spec.Template]*Template
	// inherited counts the bytes that templates have taken from defaults.
	inherited int
	// sharedValues counts the values of the shared templates that are held.
	sharedValues int
	unsaved      changes
	// warnings wait for TakeWarnings.
	warnings Faults
}

// Compile prepares a workflow to run, and does not edit it. It returns a Plan, or else
// the shared templates that lib has yet to fetch, or else why the workflow cannot run.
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
	// running is Compile's purpose: as Submitted, with no time spent on warnings.
	running Purpose = iota
	// Submitted is a workflow that is about to run.
	Submitted
	// Local is as Submitted, for a node that pulls no images.
	Local
	// Draft is a workflow whose parameters may be given when it is submitted.
	Draft
	// Shared is a WorkflowTemplate or ClusterWorkflowTemplate.
	Shared
)

// Lint returns every fault of a workflow or shared template, and warnings. Its errors are
// those for which a controller with the same settings refuses the workflow.
// lib must know all that it is asked.
func Lint(wf *api.Workflow, settings config.Settings, purpose Purpose, lib Library) Faults {
	_, _, faults := compile(wf, &config.Config{Settings: settings}, lib, purpose)
	return faults.forLint()
}

// newReport returns a report for the faults of one template.
func (p *Plan) newReport() *report { return &report{strict: p.layers.cfg.StrictFields} }

func compile(wf *api.Workflow, cfg *config.Config, lib Library, purpose Purpose) (*Plan, []Ref, Faults) {
	r := report{strict: cfg.StrictFields}
	p := &Plan{name: wf.Name, stored: wf.Status.StoredTemplates, resolved: map[templateID]*Template{}}
	p.layers = readLayers(wf, cfg, &r)
	if refusal := p.layers.checkRestrictions(); refusal != nil {
		return nil, nil, refusal
	}
	// Whatever its phase says, one that was created with it has never been validated. Nor, under a restriction, has one with no stored spec.
	started := wf.Status.Phase != "" && !StatusIsSubmitted(wf) && (cfg.TemplateReferencing == "" || len(wf.Status.StoredWorkflowTemplateSpec) > 0)
	s, missing := p.layers.flatten(started, lib, &p.unsaved, &r)
	if s == nil {
		return nil, missing, r.faults
	}
	p.Spec = withLockLists(s.Workflow)
	p.shelves = map[Scope]*shelf{{}: newShelf(s, p.layers.origin("templates"))}
	if p.Spec.TemplateDefaults != nil {
		p.templateDefaults = parseObject(encode(p.Spec.TemplateDefaults))
	}
	if !started {
		missing = validate(p, wf, lib, purpose, &r)
		p.warnings = r.faults.tolerated()
	}
	return p, missing, r.faults
}
