package plan

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/intstr"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// checkCalls checks the steps or tasks of a template.
func (v *validator) checkCalls(r recorder, f *frame) {
	b := newBody(f.Template)
	// Of two steps with one name only one would run, so names are checked as strictly in an inline template as outside it.
	names := r.as(r.outerKind)
	for _, s := range b.calls {
		checkName(names, withoutTags(s.Name), s.at)
		if b.byName[s.Name] != s && f.DAG == nil && s.Name != "" {
			names.fail(s.at.field("name"), "name '%s' is not unique", s.Name)
		}
		s.callee = v.callees.ofCall(r, f, s.Step, s.at)
	}
	// Every callee is known by now, so a call's variables can be checked against the outputs of the others.
	f.body = b
	for _, s := range b.calls {
		b.enter(s)
		v.checkCall(r, f, s)
	}
	b.enter(nil)
	f.checkVariables(r, &f.written.Outputs, f.at.field("outputs"))
	if f.written.DAG != nil {
		checkDAG(r, f)
	}
}

func (v *validator) checkCall(r recorder, f *frame, s *callSite) {
	checkLoop(r, s.Step, s.at)
	if params := s.Arguments.Parameters; len(params) > 0 {
		at := s.at.field("arguments.parameters")
		checkNames(r, r, params, at, isParameterNameWithTags)
		for i := range params {
			checkArgument(r, &params[i], at.index(i), f.damaged)
		}
	}
	if len(s.Arguments.Artifacts) > 0 {
		v.artifacts.checkArguments(r, s.Arguments.Artifacts, s.at.field("arguments.artifacts"), f.damaged)
	}
	f.checkVariables(r, s.Step, s.at, "inline")
	if s.OnExit != "" {
		v.enqueueHook(v.callees.byName(r.lax(), f, s.OnExit, s.at.field("onExit")))
	}
	if len(s.Hooks) > 0 {
		v.checkHooks(r, f, s.Hooks, s.at.field("hooks"))
	}
	if s.callee == nil {
		return
	}
	if !f.damaged {
		checkSupplied(r, s.callee, s.Arguments, s.at)
	}
	switch {
	case s.Inline == nil:
		v.enqueue(s.callee, nil)
	case f.depth >= maxInlineDepth:
		r.add(Invalid, s.callee.at, "inline templates are nested more than %d deep", maxInlineDepth)
	default:
		s.callee.damaged = f.damaged
		// Argo remembers by name which templates it has checked, and so skips all inline ones but the first.
		// It does check their tags, as a part of the step, which is why outerKind stays as it is.
		r.kind = r.lax().kind
		v.checkTemplate(r, &frame{Template: s.callee, globals: f.globals, outer: f, depth: f.depth + 1})
	}
}

// checkHooks checks the hooks of a step, or of the workflow.
func (v *validator) checkHooks(r recorder, f *frame, hooks map[string]spec.Hook, owner fieldPath) {
	for _, name := range slices.Sorted(maps.Keys(hooks)) {
		hook, at := hooks[name], owner.key(name)
		// Argo looks for a hook's template only when the hook fires, which it may never do.
		ofCallee := r.as(Tolerated)
		switch {
		case name == spec.ExitHook:
			ofCallee = r.lax()
		case hook.Expression == "" && f.DAG != nil && !f.damaged:
			r.lax().fail(at, "%s Expression required", name)
		case hook.Expression == "" && !f.damaged:
			r.fail(at, "%s Expression required", name)
		default:
			warnOfExpression(r, hook.Expression, at.field("expression"))
			if f == v.workflow {
				warnOfWorkflowHook(r, v.plan.Spec, &hook, at)
			}
		}
		t := v.callees.ofCall(ofCallee, f, &spec.Step{Template: hook.Template, TemplateRef: hook.TemplateRef}, at)
		v.enqueueHook(t)
		// An exit hook with no arguments of its own is given the workflow's.
		if t != nil && (name != spec.ExitHook || len(hook.Arguments.Parameters)+len(hook.Arguments.Artifacts) > 0) {
			checkSupplied(r.as(Tolerated), t, hook.Arguments, at)
		}
	}
}

func checkLoop(r recorder, s *spec.Step, owner fieldPath) {
	if count(len(s.WithItems) > 0, s.WithParam != "", s.WithSequence != nil) > 1 {
		r.fail(owner, "only one of withItems, withParam, withSequence can be specified")
	}
	checkLength := func(items int64, field string) {
		if items > MaxItems {
			r.fail(owner.field(field), "a loop may have at most %d items, and this has %d", MaxItems, items)
		}
	}
	checkLength(int64(len(s.WithItems)), "withItems")
	if s.WithSequence != nil {
		checkLength(checkSequence(r, s.WithSequence, owner.field("withSequence")), "withSequence")
	}
}

// checkSequence returns the length of a sequence, or 0 if it is at fault or a tag decides it.
func checkSequence(r recorder, seq *spec.Sequence, at fieldPath) int64 {
	start, startKnown := checkInteger(r, seq.Start, at.field("start"))
	end, endKnown := checkInteger(r, seq.End, at.field("end"))
	items, _ := checkInteger(r, seq.Count, at.field("count"))
	switch {
	case seq.Count != nil && seq.End != nil:
		r.fail(at, "only one of count or end can be defined in withSequence")
	case seq.Count != nil:
		return items
	case seq.End == nil:
		r.warn(at, "the step fails if it runs: it needs a count or an end")
	case startKnown && endKnown:
		return max(start, end) - min(start, end) + 1
	}
	return 0
}

// checkInteger reads a number that may be written as a string, and warns if it is not a number. An absent one is 0.
// It takes only 62 bits, so that the difference of two such numbers cannot overflow.
func checkInteger(r recorder, value *intstr.IntOrString, at fieldPath) (n int64, known bool) {
	if value == nil {
		return 0, true
	}
	n, err := strconv.ParseInt(value.String(), 10, 62)
	if err == nil {
		return n, true
	}
	if !hasTag(value.String()) {
		r.warn(at, "'%s' is not an integer, or is too large", value.String())
	}
	return 0, false
}
