package plan

import (
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// calleeFinder finds the templates that steps, tasks and hooks call, and records a fault for each that does not exist.
// Its methods return nil for a template that is missing, or that will be known only at run time.
type calleeFinder struct {
	plan *Plan
	lib  Library
	// missing holds the shared templates that lib has yet to fetch.
	missing map[Ref]bool
	// overLimit is set once the templates have taken more than maxInherited from defaults.
	overLimit bool
}

// ofCall checks how a step or a hook names its template, and returns that template.
func (c *calleeFinder) ofCall(r recorder, f *frame, call *spec.Step, at fieldPath) *Template {
	ref := call.TemplateRef
	switch {
	case ref != nil && call.Template != "":
		r.fail(at.field("template"), "template name cannot be specified with templateRef")
	case ref != nil && ref.Name == "":
		r.fail(at.field("templateRef"), "resource name is required")
	case ref != nil && ref.Template == "":
		r.fail(at.field("templateRef"), "template name is required")
	case call.Inline != nil:
		if ref != nil || call.Template != "" {
			r.warn(at.field("inline"), "inline is what runs, and the template named beside it does not")
		}
		return c.find(r, f.Scope, call, at.field("inline"))
	case ref != nil:
		return c.byRef(r, f, *ref, at.field("templateRef"))
	case call.Template != "" && call.Name != "":
		return c.byFixedName(r, f, call.Template, at.field("template"))
	case call.Template != "": // A hook has no name, and may choose its template when it fires.
		return c.byName(r, f, call.Template, at.field("template"))
	case !f.damaged:
		r.fail(at, "template or templateRef is required")
	}
	return nil
}

// byRef finds the template of a templateRef. Tags may decide its names at run time.
func (c *calleeFinder) byRef(r recorder, f *frame, ref api.TemplateRef, at fieldPath) *Template {
	var nameKnown, templateKnown bool
	ref.Name, nameKnown = f.constant(ref.Name)
	ref.Template, templateKnown = f.constant(ref.Template)
	if !nameKnown || !templateKnown {
		return nil
	}
	return c.find(r, f.Scope, &spec.Step{TemplateRef: &ref}, at)
}

// byName finds a template whose name a tag may decide at run time.
func (c *calleeFinder) byName(r recorder, f *frame, name string, at fieldPath) *Template {
	if name, known := f.constant(name); known {
		return c.find(r, f.Scope, &spec.Step{Template: name}, at)
	}
	return nil
}

// byFixedName finds a template whose name Argo must know before the workflow runs.
func (c *calleeFinder) byFixedName(r recorder, f *frame, name string, at fieldPath) *Template {
	if name, known := f.requiredConstant(name); known {
		return c.find(r, f.Scope, &spec.Step{Template: name}, at)
	}
	return nil
}

// gaveUp reports whether no more templates are looked up. That bounds the work on a spec that is refused anyway.
func (c *calleeFinder) gaveUp(r recorder) bool { return r.full(Invalid) || c.overLimit }

// find looks up the template of a call whose tags are expanded.
func (c *calleeFinder) find(r recorder, scope Scope, call *spec.Step, at fieldPath) *Template {
	if c.gaveUp(r) {
		return nil
	}
	t, missing, err := c.plan.find(scope, call, at, c.lib)
	if c.plan.inherited > maxInherited {
		c.overLimit = true
		r.add(Invalid, at, "%v", errOverInherited)
	}
	for _, ref := range missing {
		c.missing[ref] = true
	}
	// If decoding lost the whole list of templates, it has said so, and every call would only repeat that.
	listLost := c.plan.layers.damaged && len(c.plan.templateSets[Scope{}].names) == 0
	if err != nil && !r.full(r.kind) && !listLost {
		r.fail(at, "%s", ownText(err.Error()))
	}
	return t
}
