package plan

import (
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// validator walks from a workflow's entrypoint through every template that it can reach, and decides which checks
// each part gets. The checks themselves are in the check_*.go files, and lint's advice is in the warnings*.go files.
type validator struct {
	plan *Plan
	// workflow is the frame of what lies outside the templates.
	workflow  *frame
	callees   calleeFinder
	artifacts artifactChecker
	advisor   advisor

	// queue holds the templates that have yet to be checked, and seen holds all that were ever queued.
	queue []*frame
	seen  map[*Template]bool
	// hooked holds the templates that hooks call. They are checked last, unless something else reaches them.
	hooked []*Template
}

// validate adds the faults of a workflow that has not started to a list. It returns the shared templates that it
// could not check, because lib has yet to fetch them.
func validate(p *Plan, wf *api.Workflow, lib Library, purpose Purpose, faults *faultList) []Ref {
	r := recorder{faultList: faults, purpose: purpose, kind: Invalid, outerKind: Invalid}
	globals := newGlobals(p, wf, purpose)
	v := &validator{
		plan:      p,
		workflow:  workflowFrame(globals),
		callees:   calleeFinder{plan: p, lib: lib, missing: map[Ref]bool{}},
		artifacts: artifactChecker{drivers: p.layers.cfg.ArtifactDrivers, unknownDriver: Invalid},
		advisor:   advisor{recorder: r, plan: p, lib: lib},
		seen:      map[*Template]bool{},
	}

	// First comes what every run needs: the workflow's own fields, and all that the entrypoint calls.
	v.checkWorkflow(r, wf.Name)
	v.checkEntrypoint(r)
	v.checkQueued(r)

	// Then comes what may never run: the exit handler, and the templates that nothing calls.
	v.artifacts.unknownDriver = r.lenient()
	globals.failures = globals.failures || p.Spec.OnExit != "" || len(p.Spec.Hooks)+len(v.hooked) > 0
	v.checkWorkflowHooks(r)
	v.checkOwnTemplates(r)
	v.checkQueued(r)

	// Argo never checks a template that only hooks reach, so its users may have mistakes there that do no harm.
	// Checking one may add others to v.hooked.
	for i := 0; i < len(v.hooked); i++ {
		v.enqueue(v.hooked[i], nil)
		v.checkQueued(r.as(Tolerated))
	}
	globals.checkImports(r)
	return slices.SortedFunc(maps.Keys(v.callees.missing), compareRefs)
}

// enqueue queues a template to be checked, unless it is nil or has been queued before. inputs holds the values of
// its inputs, which are known only for the entrypoint.
func (v *validator) enqueue(t *Template, inputs expr.Map) {
	if t != nil && !v.seen[t] {
		v.seen[t] = true
		v.queue = append(v.queue, &frame{Template: t, globals: v.workflow.globals, inputValues: inputs})
	}
}

// enqueueHook notes a template that a hook calls.
func (v *validator) enqueueHook(t *Template) {
	if t != nil && !v.seen[t] {
		v.hooked = append(v.hooked, t)
	}
}

// checkQueued checks the queued templates, and those that they call, until none is left.
func (v *validator) checkQueued(r recorder) {
	for len(v.queue) > 0 {
		f := v.queue[0]
		v.queue = v.queue[1:]
		if f.Scope != (Scope{}) && v.plan.layers.cfg.Argo.SharedTemplatesGoUnchecked {
			v.checkTemplate(r.lax(), f)
		} else {
			v.checkTemplate(r, f)
		}
	}
}

// checkOwnTemplates queues all of the workflow's own templates. A workflow answers for the templates of a
// WorkflowTemplate only if it calls them.
func (v *validator) checkOwnTemplates(r recorder) {
	if v.plan.Spec.WorkflowTemplateRef != nil {
		return
	}
	own := v.plan.templateSets[Scope{}]
	for i, name := range own.names {
		if v.callees.gaveUp(r) {
			return
		}
		at := own.at.index(i)
		if own.index[name] == i && name != "" {
			checkName(r, name, at)
			v.enqueue(v.callees.find(r, Scope{}, &spec.Step{Template: name}, at), nil)
			continue
		}
		// Its name is missing or repeated, so no call finds it. It is checked all the same, as it may have other faults.
		t := v.plan.decodeTemplate(own.Templates[i], Scope{}, at)
		if name != "" {
			r.fail(at.field("name"), "name '%s' is not unique", name)
		} else if t.Name == "" && !t.damaged {
			r.fail(at, "name is required")
		}
		v.enqueue(t, nil)
	}
}
