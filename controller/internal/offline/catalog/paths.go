package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// callees are the templates that the next part of a path may lead to, by that part. One that is not known is nil.
type callees map[string]*Template

// HasPath reports whether a run of a definition could have a node with a path such as train.fit or onExit.page, which
// has no items or attempts. Whatever follows a template that is not known could be there. entrypoint may be empty.
func (c *Catalog) HasPath(d *Definition, entrypoint, path string) bool {
	next := c.workflowHooks(d)
	maps.Copy(next, c.calleesOf(d, c.entry(d, entrypoint)))
	return c.leadsTo(d, next, path)
}

func (c *Catalog) leadsTo(d *Definition, next callees, path string) bool {
	for part, t := range next {
		rest, within := strings.CutPrefix(path, part+".")
		if part == path || within && (t == nil || c.leadsTo(d, c.calleesOf(d, t), rest)) {
			return true
		}
	}
	return false
}

// entry returns the template that a run starts from, or nil.
func (c *Catalog) entry(d *Definition, entrypoint string) *Template {
	return c.resolve(d, d, cmp.Or(entrypoint, d.Spec.Entrypoint, c.Base(d).Spec.Entrypoint), nil)
}

// resolve returns the template that a call in the definition in means, during a run of d. It may be nil.
func (c *Catalog) resolve(d, in *Definition, name string, ref *api.TemplateRef) *Template {
	if ref != nil {
		return c.Shared(plan.Ref{Name: ref.Name, Cluster: ref.ClusterScope}).Template(ref.Template)
	}
	return cmp.Or(in.Template(name), d.Template(name), c.Base(d).Template(name))
}

func (c *Catalog) workflowHooks(d *Definition) callees {
	next := callees{}
	for _, in := range []*Definition{c.Base(d), d} {
		for name, call := range in.Spec.calls("") {
			next[strings.TrimPrefix(name, ".")] = c.resolve(d, in, call.Template, call.TemplateRef)
		}
	}
	return next
}

// calleesOf returns the steps of a template, which may be nil, and their hooks.
func (c *Catalog) calleesOf(d *Definition, t *Template) callees {
	next := callees{}
	for _, s := range cmp.Or(t, &Template{}).calls {
		next[s.Name] = cmp.Or(s.Inline, c.resolve(d, t.in, s.Template, s.TemplateRef))
		for name, call := range s.calls(s.Name) {
			next[name] = c.resolve(d, t.in, call.Template, call.TemplateRef)
		}
	}
	return next
}

// calls returns the hooks of a subject, by the names of their nodes.
func (h hooks) calls(subject string) map[string]hook {
	calls := map[string]hook{}
	for name, call := range h.Hooks {
		calls[hookNode(subject, name)] = call
	}
	if h.OnExit != "" {
		calls[statustext.ExitHookName(subject)] = hook{Template: h.OnExit}
	}
	return calls
}

func hookNode(subject, name string) string {
	if name == spec.ExitHook {
		return statustext.ExitHookName(subject)
	}
	return statustext.HookName(subject, name)
}

// Names returns those of all templates, and the display names of all steps, tasks and their hooks.
func (c *Catalog) Names() (templates, steps []string) {
	for _, d := range c.Definitions {
		for t := range d.templates() {
			templates = append(templates, t.Name)
			for _, s := range t.calls {
				steps = slices.AppendSeq(append(steps, s.Name), maps.Keys(s.calls(s.Name)))
			}
		}
	}
	return templates, steps
}
