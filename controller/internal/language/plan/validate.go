package plan

import (
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// validator walks from a workflow's entrypoint through every template that it can reach.
type validator struct {
	*report
	plan    *Plan
	lib     Library
	purpose Purpose
	globals *globals

	// meter bounds the text that constants come to. Past it they count as unknown.
	meter expr.Meter

	missing map[Ref]bool
	// seen templates have been queued.
	seen      map[*Template]bool
	queue     []*frame
	overgrown bool
	// hooked are templates that hooks call. Those that nothing else reaches are checked
	// leniently: Argo never checks them, so its users may have faults there that do no harm.
	hooked []*Template
	// kind is that of a mistake in what is being checked. In an inline template, where most mistakes are
	// tolerated, outerKind is the kind in the template around it. Elsewhere the two are the same.
	kind, outerKind Kind
	// pastEntrypoint says that all which the entrypoint calls has been checked. The rest may never run.
	pastEntrypoint bool
	// volumes are the names of the workflow's, once a warning has needed them.
	volumes map[string]bool
}

// validate reports the faults of a workflow that has not started, and returns the shared
// templates that it still needs to see.
func validate(p *Plan, wf *api.Workflow, lib Library, purpose Purpose, r *report) []Ref {
	v := &validator{report: r, plan: p, lib: lib, purpose: purpose, meter: expr.Meter{Limit: maxConstantWork}}
	v.missing, v.seen = map[Ref]bool{}, map[*Template]bool{}
	v.globals = newGlobals(p, wf, purpose)
	v.checkWorkflow(wf)

	v.checkEntrypoint()
	v.drain()
	v.pastEntrypoint = true

	v.globals.failures = v.globals.failures || p.Spec.OnExit != "" || len(p.Spec.Hooks)+len(v.hooked) > 0
	v.checkWorkflowHooks()
	v.checkOwnTemplates()
	v.drain()

	v.kind, v.outerKind = Tolerated, Tolerated
	for len(v.hooked) > 0 {
		v.reach(v.hooked[0], nil)
		v.hooked = v.hooked[1:]
		v.drain()
	}
	v.checkExports()
	return slices.SortedFunc(maps.Keys(v.missing), compareRefs)
}

// fail reports a mistake that every Argo refuses, wherever it looks.
func (v *validator) fail(at place, format string, args ...any) {
	v.add(v.kind, at, format, args...)
}

// tolerate reports a mistake that some Argo lets pass. It does no harm, or ends a node if the run comes to it.
func (v *validator) tolerate(at place, format string, args ...any) {
	v.add(v.unchecked(), at, format, args...)
}

// unchecked returns the kind of a mistake that some Argo does not look for.
func (v *validator) unchecked() Kind {
	if v.kind == Invalid {
		return v.lenient()
	}
	return v.kind
}

// as runs a check whose mistakes are all of the given kind.
func (v *validator) as(kind Kind, check func()) {
	defer func(kind, outerKind Kind) { v.kind, v.outerKind = kind, outerKind }(v.kind, v.outerKind)
	v.kind, v.outerKind = kind, kind
	check()
}

// adopt reports faults that no run of a template can get past. Those that Argo would not find now are left to the run.
func (v *validator) adopt(faults Faults) {
	for _, f := range faults {
		if f.Kind == Invalid && (f.late || v.kind != Invalid) {
			f.Kind = v.lenient()
		}
		v.include(f)
	}
}

// warns reports whether anyone will read warnings, so that the search for them is worthwhile.
func (v *validator) warns() bool { return v.purpose != running && !v.full(Warning) }

func (v *validator) warn(at place, format string, args ...any) {
	if v.warns() {
		v.add(Warning, at, format, args...)
	}
}

// reach queues a template to be checked, once. inputs are its inputs' values, where known.
func (v *validator) reach(t *Template, inputs expr.Map) {
	if t != nil && !v.seen[t] {
		v.seen[t] = true
		v.queue = append(v.queue, &frame{Template: t, constants: inputs})
	}
}

func (v *validator) drain() {
	for len(v.queue) > 0 {
		f := v.queue[0]
		v.queue = v.queue[1:]
		kind := v.kind
		if f.Scope != (Scope{}) && v.plan.layers.cfg.Argo.SharedTemplatesGoUnchecked {
			kind = v.unchecked()
		}
		v.as(kind, func() { v.checkTemplate(f) })
	}
}

// callee returns the template that a call names, or nil if it is missing or will be
// known only at run time. A missing one is a fault of the given kind, at the given place.
func (v *validator) callee(f *frame, call *spec.Step, at place, kind Kind) *Template {
	var named spec.Step
	var fixed bool
	if call.TemplateRef == nil {
		named.Template, fixed = v.constant(f, call.Template)
	} else {
		ref := *call.TemplateRef
		var nameFixed bool
		ref.Name, nameFixed = v.constant(f, ref.Name)
		ref.Template, fixed = v.constant(f, ref.Template)
		named.TemplateRef, fixed = &ref, fixed && nameFixed
	}
	if !fixed {
		return nil
	}
	return v.find(f, &named, at, kind)
}

// namedCallee is callee for a plain name that must be known now.
func (v *validator) namedCallee(f *frame, name string, at place) *Template {
	name, known := v.early(f, name)
	if !known {
		return nil
	}
	return v.find(f, &spec.Step{Template: name}, at, v.kind)
}

// find gives up once there are faults enough, which bounds the work on a hopeless spec.
func (v *validator) find(f *frame, call *spec.Step, at place, kind Kind) *Template {
	if v.full(Invalid) || v.overgrown {
		return nil
	}
	t, missing, err := v.plan.find(f.scope(), call, at, v.lib)
	if v.overgrown = v.plan.inherited > maxInherited; v.overgrown {
		v.add(Invalid, at, "%v", errOverInherited)
	}
	for _, ref := range missing {
		v.missing[ref] = true
	}
	lost := v.plan.layers.damaged && len(v.plan.shelves[Scope{}].names) == 0
	if err != nil && !v.full(kind) && !lost {
		v.add(kind, at, "%s", ownText(err.Error()))
	}
	return t
}

// checkOwnTemplates reaches all of the workflow's own templates. Those of a shared
// template are none of its business unless it calls them.
func (v *validator) checkOwnTemplates() {
	if v.plan.Spec.WorkflowTemplateRef != nil {
		return
	}
	sh := v.plan.shelves[Scope{}]
	for i, name := range sh.names {
		if v.full(Invalid) || v.overgrown {
			return
		}
		at := sh.at.index(i)
		if sh.index[name] == i && name != "" {
			v.checkName(name, at)
			v.reach(v.find(nil, &spec.Step{Template: name}, at, Invalid), nil)
			continue
		}
		// No call finds it, but it may have more faults than its name.
		t := v.plan.decodeTemplate(sh.Templates[i], Scope{}, at)
		if name != "" {
			v.fail(at.field("name"), "name '%s' is not unique", name)
		} else if t.Name == "" && !t.damaged {
			v.fail(at, "name is required")
		}
		v.reach(t, nil)
	}
}

// checkName checks the name of the template, step or task that lies at owner.
func (v *validator) checkName(name string, owner place) {
	switch {
	case name == "":
		v.fail(owner, "name is required")
	case len(name) > maxNameLength:
		v.fail(owner.field("name"), "name '%s' is invalid: must be no more than %d characters", name, maxNameLength)
	case !isName(name):
		v.fail(owner.field("name"), "name '%s' is invalid: use letters, digits and '-', and start with a letter or digit", name)
	}
}
