package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

// shortKinds are the names that kubectl and argo have for each kind, besides its own.
var shortKinds = map[string][]string{
	api.KindWorkflow:                {"wf"},
	api.KindCronWorkflow:            {"cwf", "cronwf"},
	api.KindWorkflowTemplate:        {"wftmpl"},
	api.KindClusterWorkflowTemplate: {"cwft", "cwftmpl", "clusterwftmpl"},
}

// A Choice says which definition to run. Each field may be empty.
type Choice struct {
	// From is its NAME or KIND/NAME. Namespace decides between several of that name.
	From, Namespace string
	Entrypoint      string
	// Dashes goes before "from" and "entrypoint" in an error, for a user who gave them as flags.
	Dashes string
}

// Choose returns the definition to run: the one that is named, or the only Workflow, or else the only one that has
// somewhere to start and that no other refers to.
func (c *Catalog) Choose(o Choice) (*Definition, error) {
	if o.From != "" {
		return c.named(o)
	}
	what, found := "Workflows", only(c.Definitions, func(d *Definition) bool { return d.Kind == api.KindWorkflow })
	if found == nil {
		what, found = "objects that can be run", c.Outermost(only(c.Definitions, func(d *Definition) bool { return d.canRun(o.Entrypoint) }))
	}
	found = prefer(found, func(d *Definition) bool { return o.Entrypoint != "" && c.Base(d).Template(o.Entrypoint) != nil })
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("the files hold %d %s; choose one with %sfrom: %s", len(found), what, o.Dashes, list(found))
	case len(c.Definitions) == 0:
		return nil, errors.New("the files hold no Workflow, CronWorkflow, WorkflowTemplate or ClusterWorkflowTemplate")
	case o.Entrypoint != "":
		return nil, fmt.Errorf("%sentrypoint: there is no template %q in %s", o.Dashes, o.Entrypoint, list(c.Definitions))
	}
	return nil, fmt.Errorf("the files hold no Workflow, and there is no entrypoint in %s; name one with %sentrypoint", list(c.Definitions), o.Dashes)
}

func (c *Catalog) named(o Choice) (*Definition, error) {
	kind, name, hasKind := strings.Cut(o.From, "/")
	if kind = strings.ToLower(kind); !hasKind {
		name = o.From
	}
	found := only(c.Definitions, func(d *Definition) bool {
		isKind := !hasKind || strings.EqualFold(strings.TrimSuffix(kind, "s"), d.Kind) || slices.Contains(shortKinds[d.Kind], kind)
		return isKind && (name == d.WrittenName() || name == d.ShortName())
	})
	found = c.Outermost(prefer(found, func(d *Definition) bool { return d.Namespace == o.Namespace && hasKind }))
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("the files hold no %q; they hold: %s", o.From, cmp.Or(list(c.Definitions), "none of Argo's objects"))
	case 1:
		return found[0], nil
	}
	return nil, fmt.Errorf("the files hold %q %d times: %s", o.From, len(found), list(found))
}

// canRun reports whether a template or CronWorkflow has somewhere to start.
func (d *Definition) canRun(entrypoint string) bool {
	if entrypoint == "" {
		return d.Kind == api.KindCronWorkflow || d.Spec.Entrypoint != ""
	}
	return d.Spec.WorkflowTemplateRef != nil || d.Template(entrypoint) != nil
}

// Outermost leaves out the definitions that another in the catalog refers to, unless that would leave none.
func (c *Catalog) Outermost(some []*Definition) []*Definition {
	called := map[*Definition]bool{}
	for _, caller := range c.Definitions {
		for _, ref := range caller.Refs() {
			for _, d := range some {
				called[d] = called[d] || ref.Name != "" && ref == d.Ref() && ref != caller.Ref()
			}
		}
	}
	return prefer(some, func(d *Definition) bool { return !called[d] })
}

// WrittenName returns the definition's name, or else its generateName.
func (d *Definition) WrittenName() string { return cmp.Or(d.Name, d.generateName) }

// ShortName is WrittenName without the dash that ends a generateName.
func (d *Definition) ShortName() string {
	return cmp.Or(d.Name, strings.TrimRight(d.generateName, "-."), "workflow")
}

func only[T any](all []T, holds func(T) bool) (kept []T) {
	for _, item := range all {
		if holds(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// prefer is only, except that it keeps all where that would keep none.
func prefer[T any](all []T, holds func(T) bool) []T {
	if kept := only(all, holds); kept != nil {
		return kept
	}
	return all
}

// list names definitions as Choice.From does.
func list(all []*Definition) string {
	const most = 20
	var names []string
	for _, d := range all[:min(len(all), most)] {
		names = append(names, fmt.Sprintf("%s/%s (%s)", strings.ToLower(d.Kind), d.WrittenName(), d.File))
	}
	if len(all) > most {
		names = append(names, fmt.Sprintf("and %d more", len(all)-most))
	}
	return strings.Join(names, ", ")
}
