package manifest

import (
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"

	"oarlock.dev/oarlock/controller/api"
)

// oldField is a field that Argo 3 has and Argo 4 does not.
type oldField struct {
	name string
	// list is the list that has taken its place, and successor is a field that has, with another meaning. A field with
	// neither never had any effect.
	list, successor string
}

var (
	scheduleField = oldField{name: "schedule", list: "schedules"}
	lockFields    = []oldField{{name: "semaphore", list: "semaphores"}, {name: "mutex", list: "mutexes"}}
)

// oldForm is one use of an oldField.
type oldForm struct {
	oldField
	member
	// owner is the mapping that has the field, perhaps through a merge key, and ownerPath is where that lies.
	owner     *yaml.Node
	ownerPath string
	// obstacle says why the form cannot be rewritten, and caveat what to check once it has been.
	obstacle, caveat string
}

func (f *oldForm) problem(file, cause string) Problem {
	p := problemAt(file, f.key, cause)
	p.Path = f.ownerPath + "." + f.name
	return p
}

// warnOfOldForms names each field that a file would have to lose before Argo 4 could read it.
func (l *linter) warnOfOldForms(d *Document) {
	seen := map[*yaml.Node]bool{}
	for _, f := range findOldForms(d) {
		if seen[f.key] || isNull(f.value) || len(seen) >= maxProblems {
			continue
		}
		seen[f.key] = true
		warn := func(format, instead string) {
			l.report(f.problem(d.File, fmt.Sprintf(format, f.name, instead)).asWarning())
		}
		switch {
		case f.oldField == scheduleField && len(located{node: f.owner}.field(f.list).items()) > 0:
			// Argo 4 reads the list, and validation warns if the two differ.
		case f.list != "":
			warn("Argo 4 has dropped %s, though Oarlock honours it; lint --fix rewrites it as %s", f.list)
		case f.successor != "":
			warn("Argo 4 has dropped %s; name a PriorityClass in %s instead", f.successor)
		}
	}
}

// findOldForms returns the old forms of a document. One that aliases lead to several times is listed for each.
func findOldForms(d *Document) []oldForm {
	if !d.IsArgo() {
		return nil
	}
	var finder formFinder
	spec := located{node: d.root}.field("spec")
	if d.Kind == api.KindCronWorkflow {
		finder.note(spec, scheduleField)
		spec = spec.field("workflowSpec")
	}
	finder.searchSpec(spec)
	return finder.forms
}

// located is a node and its path. The node is nil if the document has nothing there.
type located struct {
	node *yaml.Node
	path string
}

func (l located) field(name string) located {
	if l.node == nil {
		return located{}
	}
	_, value := child(l.node, name)
	switch {
	case value == nil || isNull(value):
		return located{}
	case l.path == "":
		return located{value, name}
	}
	return located{value, l.path + "." + name}
}

func (l located) has(name string) bool { return l.field(name).node != nil }

func (l located) items() (items []located) {
	if l.node != nil && l.node.Kind == yaml.SequenceNode {
		for i, item := range l.node.Content {
			items = append(items, located{dealias(item), l.path + "[" + strconv.Itoa(i) + "]"})
		}
	}
	return items
}

func isNull(n *yaml.Node) bool {
	n = dealias(n)
	if n.Kind != yaml.ScalarNode {
		return false
	}
	v, err := scalar(n)
	return v == nil && err == nil
}

type formFinder struct {
	forms []oldForm
	// defaultLocks is the synchronization of the spec's templateDefaults.
	defaultLocks located
}

// note lists a field if the mapping has it. The form that it returns is good until the next call.
func (f *formFinder) note(owner located, field oldField) *oldForm {
	if owner.node == nil {
		return nil
	}
	m := findMember(owner.node, field.name)
	if m.key == nil {
		return nil
	}
	f.forms = append(f.forms, oldForm{oldField: field, member: m, owner: owner.node, ownerPath: owner.path})
	return &f.forms[len(f.forms)-1]
}

func (f *formFinder) searchSpec(spec located) {
	f.note(spec, oldField{name: "podPriority", successor: "podPriorityClassName"})
	for _, lock := range lockFields {
		if form := f.note(spec.field("synchronization"), lock); form != nil && spec.has("workflowTemplateRef") {
			form.caveat = "it now replaces any " + lock.list + " of the workflowTemplateRef, so list those here too"
		}
	}
	defaults := spec.field("templateDefaults")
	f.searchTemplate(defaults)
	f.defaultLocks = defaults.field("synchronization")
	for _, template := range spec.field("templates").items() {
		f.searchTemplate(template)
	}
}

func (f *formFinder) searchTemplate(template located) {
	if template.node == nil {
		return
	}
	f.note(template, oldField{name: "priority", successor: "priorityClassName"})
	cache := template.field("memoize").field("cache").field("configMap")
	f.note(cache, oldField{name: "key"})
	f.note(cache, oldField{name: "optional"})

	locks := template.field("synchronization")
	for _, lock := range lockFields {
		form := f.note(locks, lock)
		if !inheritsLock(locks, f.defaultLocks, lock) {
			continue
		}
		if form == nil {
			form = f.note(f.defaultLocks, lock)
		}
		form.obstacle = fmt.Sprintf("%s is merged with the %s of templateDefaults, which a list would replace", locks.path, lock.list)
	}

	calls := template.field("dag").field("tasks").items()
	for _, group := range template.field("steps").items() {
		calls = append(calls, group.items()...)
	}
	for _, call := range calls {
		f.searchTemplate(call.field("inline"))
	}
}

// inheritsLock reports whether a template that has locks of a kind also takes some from its defaults. That happens where
// the two spell them differently, or where a single lock leaves out a field that the default one has.
func inheritsLock(own, defaults located, lock oldField) bool {
	single, defaultSingle := own.field(lock.name), defaults.field(lock.name)
	hasList, hasDefaultList := len(own.field(lock.list).items()) > 0, len(defaults.field(lock.list).items()) > 0
	switch {
	case single.node == nil:
		return hasList && defaultSingle.node != nil
	case hasDefaultList && !hasList:
		return true
	}
	for _, name := range []string{"name", "namespace", "database", "configMapKeyRef"} {
		if defaultSingle.has(name) && !single.has(name) {
			return true
		}
	}
	return false
}
