package plan

import (
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// site is a step or task under validation.
type site struct {
	*spec.Step
	at place
	// position counts through all of the template's steps or tasks.
	position int
	// callee is nil if it is missing, or known only at run time.
	callee *Template
}

// checkCalls checks a steps or DAG template.
func (v *validator) checkCalls(f *frame) {
	b := newBody(f)
	for _, s := range b.sites {
		// Of two steps with one name only one would run, so names count in an inline template too.
		v.as(v.outerKind, func() { v.checkName(withoutTags(s.Name), s.at) })
		if first := b.byName[s.Name]; first != s && f.DAG == nil && s.Name != "" {
			v.add(v.outerKind, s.at.field("name"), "name '%s' is not unique", s.Name)
		}
		s.callee = v.checkTarget(f, s.Step, s.at, v.kind)
	}
	f.body = b
	for _, s := range b.sites {
		b.enter(s)
		v.checkCall(f, s)
	}
	b.enter(nil)
	v.checkVariables(f, &f.written.Outputs, f.at.field("outputs"))
	if f.written.DAG != nil {
		v.checkDAG(f)
	}
}

// checkTarget checks how a step or hook names its template, and returns that template.
func (v *validator) checkTarget(f *frame, call *spec.Step, at place, kind Kind) *Template {
	ref := call.TemplateRef
	switch {
	case ref != nil && call.Template != "":
		v.add(kind, at.field("template"), "template name cannot be specified with templateRef")
	case ref != nil && ref.Name == "":
		v.add(kind, at.field("templateRef"), "resource name is required")
	case ref != nil && ref.Template == "":
		v.add(kind, at.field("templateRef"), "template name is required")
	case call.Inline != nil:
		if ref != nil || call.Template != "" {
			v.warn(at.field("inline"), "inline is what runs, and the template named beside it does not")
		}
		return v.find(f, call, at.field("inline"), kind)
	case ref != nil:
		return v.callee(f, call, at.field("templateRef"), kind)
	case call.Template != "" && call.Name != "":
		return v.namedCallee(f, call.Template, at.field("template"))
	case call.Template != "": // A hook has no name, and may choose its template when it fires.
		return v.callee(f, call, at.field("template"), kind)
	case !f.isDamaged():
		v.add(kind, at, "template or templateRef is required")
	}
	return nil
}

func (v *validator) checkCall(f *frame, s *site) {
	v.checkLoop(s)
	if params := s.Arguments.Parameters; len(params) > 0 {
		at := s.at.field("arguments.parameters")
		v.checkParameterNames(params, at, true)
		for i := range params {
			v.checkArgument(&params[i], at.index(i), f.damaged)
		}
	}
	if len(s.Arguments.Artifacts) > 0 {
		v.checkArtifactArguments(s.Arguments.Artifacts, s.at.field("arguments.artifacts"), f.damaged)
	}
	v.checkVariables(f, s.Step, s.at, "inline")

	if s.OnExit != "" {
		v.hook(v.callee(f, &spec.Step{Template: s.OnExit}, s.at.field("onExit"), v.unchecked()))
	}
	if len(s.Hooks) > 0 {
		v.checkHooks(f, s.Hooks, s.at.field("hooks"))
	}
	if s.callee == nil {
		return
	}
	if !f.damaged {
		v.checkSupplied(s.callee, s.Arguments, s.at, v.kind)
	}
	switch {
	case s.Inline == nil:
		v.reach(s.callee, nil)
	case f.depth >= maxInlineDepth:
		v.add(Invalid, s.callee.at, "inline templates are nested more than %d deep", maxInlineDepth)
	default:
		s.callee.damaged = f.damaged
		// Argo remembers by name which templates it has checked, and so skips all inline ones but the first.
		// It does see their tags, as a part of the step.
		outer := v.kind
		v.kind = v.unchecked()
		v.checkTemplate(&frame{Template: s.callee, outer: f, depth: f.depth + 1})
		v.kind = outer
	}
}

// checkHooks checks the hooks of a step, or of the workflow if f is nil. Argo looks for
// a hook's template only when it fires, which it may never do.
func (v *validator) checkHooks(f *frame, hooks map[string]spec.Hook, at place) {
	for _, name := range slices.Sorted(maps.Keys(hooks)) {
		hook, at, kind := hooks[name], at.key(name), Tolerated
		switch {
		case name == spec.ExitHook:
			kind = v.unchecked()
		case hook.Expression == "" && f != nil && f.DAG != nil && !f.damaged:
			v.tolerate(at, "%s Expression required", name)
		case hook.Expression == "" && !f.isDamaged():
			v.fail(at, "%s Expression required", name)
		case v.warns():
			v.warnOfHook(f, &hook, at)
		}
		t := v.checkTarget(f, &spec.Step{Template: hook.Template, TemplateRef: hook.TemplateRef}, at, kind)
		v.hook(t)
		// An exit hook with no arguments of its own is given the workflow's.
		if t != nil && (name != spec.ExitHook || len(hook.Arguments.Parameters)+len(hook.Arguments.Artifacts) > 0) {
			v.checkSupplied(t, hook.Arguments, at, Tolerated)
		}
	}
}

func (v *validator) hook(t *Template) {
	if t != nil && !v.seen[t] {
		v.hooked = append(v.hooked, t)
	}
}
