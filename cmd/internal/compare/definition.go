package compare

import (
	"cmp"
	"maps"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

// storedParameters is the stored template whose inputs are the values of the parameters that came from ConfigMaps.
const storedParameters = "oarlock.dev/parameters"

// A definition is what a run was told to do.
type definition struct {
	parameters map[string]string
	// templates has the spec's by their names, and those that it refers to as "namespaced/OBJECT/NAME" or "cluster/OBJECT/NAME".
	templates object
	// settings is the rest of the spec.
	settings object
	// scope starts the stored names of the templates that came with a workflowTemplateRef.
	scope string
}

func definitionOf(wf *api.Workflow) *definition {
	own, stored := objectOf(wf.Spec), objectOf(wf.Status.StoredWorkflowTemplateSpec)
	d := &definition{parameters: map[string]string{}, templates: object{}, settings: object{}}
	if ref := at[object](own, "workflowTemplateRef"); ref != nil {
		d.scope = scopeOf(at[string](ref, "name"), at[bool](ref, "clusterScope")) + "/"
	}
	d.addParameters(at[[]any](stored, "arguments", "parameters"))
	d.addParameters(at[[]any](own, "arguments", "parameters"))
	for key, text := range wf.Status.StoredTemplates {
		if key == storedParameters {
			d.addParameters(at[[]any](objectOf(text), "inputs", "parameters"))
		} else {
			d.templates[strings.TrimPrefix(key, d.scope)] = objectOf(text)
		}
	}
	// The stored spec has the workflow's own merged into it.
	maps.Copy(d.settings, own)
	maps.Copy(d.settings, stored)
	for _, template := range at[[]any](d.settings, "templates") {
		d.templates[at[string](template, "name")] = template
	}
	delete(d.settings, "templates")
	delete(at[object](d.settings, "arguments"), "parameters")
	tidy(d.settings)
	for _, template := range d.templates {
		tidy(template)
	}
	return d
}

func scopeOf(name string, cluster bool) string {
	if cluster {
		return "cluster/" + name
	}
	return "namespaced/" + name
}

func (d *definition) addParameters(parameters []any) {
	for _, p := range parameters {
		o := at[object](p)
		if value := cmp.Or(textOf(o["value"]), textOf(o["valueFrom"]), textOf(o["default"])); value != nil {
			d.parameters[at[string](p, "name")] = *value
		}
	}
}

// keepShared drops the templates of other objects that only d has. Such a template is stored when it is first called, so
// the other run may just not have come that far. If the call has changed, that shows in the template that makes it.
func (d *definition) keepShared(other *definition) {
	maps.DeleteFunc(d.templates, func(key string, _ any) bool { return strings.Contains(key, "/") && other.templates[key] == nil })
}

// templateOf returns the key of a node's template.
func (d *definition) templateOf(n *api.Node) string {
	key := n.TemplateName
	if ref := n.TemplateRef; ref != nil {
		key = scopeOf(ref.Name, ref.ClusterScope) + "/" + ref.Template
	} else if n.TemplateScope != "" && !strings.HasPrefix(n.TemplateScope, "local/") {
		key = n.TemplateScope + "/" + key
	}
	return strings.TrimPrefix(key, d.scope)
}

// templateChanges leaves out the images, which have a list of their own.
func templateChanges(before, after *definition) []Change {
	changes := []Change{}
	for _, key := range keysOf(before.templates, after.templates) {
		a, b := containersOf(key, before.templates[key]), containersOf(key, after.templates[key])
		for name := range a {
			if b[name] != nil {
				delete(a[name], "image")
				delete(b[name], "image")
			}
		}
		changes = append(changes, differences(key, before.templates[key], after.templates[key])...)
	}
	return changes
}
