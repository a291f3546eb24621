package submission

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
)

// shortKinds are the names that kubectl and argo have for each kind, besides its own.
var shortKinds = map[string][]string{
	api.KindWorkflow:                {"wf"},
	api.KindCronWorkflow:            {"cwf", "cronwf"},
	api.KindWorkflowTemplate:        {"wftmpl"},
	api.KindClusterWorkflowTemplate: {"cwft", "cwftmpl", "clusterwftmpl"},
}

// choose returns the index of the document to run.
func choose(docs []manifest.Document, options Options) (int, error) {
	if options.From != "" {
		return chooseNamed(docs, options)
	}
	if workflows := indexes(docs, func(d manifest.Document) bool { return d.Kind == api.KindWorkflow }); len(workflows) > 0 {
		return theOnly(docs, workflows, "Workflows")
	}
	runnable := indexes(docs, func(d manifest.Document) bool { return canRun(d, options.Entrypoint) })
	if len(runnable) == 0 {
		return 0, nothingRuns(docs, options.Entrypoint)
	}
	called := map[templateKey]bool{}
	for _, i := range indexes(docs, func(manifest.Document) bool { return true }) {
		for _, ref := range refsOf(specOf(docs[i])) {
			called[ref] = called[ref] || ref != keyOf(docs[i])
		}
	}
	if outer := slices.DeleteFunc(slices.Clone(runnable), func(i int) bool { return called[keyOf(docs[i])] }); len(outer) > 0 {
		runnable = outer
	}
	return theOnly(docs, runnable, "objects that can be run")
}

func chooseNamed(docs []manifest.Document, options Options) (int, error) {
	kind, name, _ := strings.Cut(options.From, "/")
	kind = strings.ToLower(kind)
	if name == "" {
		return 0, fmt.Errorf("--from %q is not of the form KIND/NAME, such as cronworkflow/nightly", options.From)
	}
	found := indexes(docs, func(d manifest.Document) bool {
		isKind := strings.EqualFold(strings.TrimSuffix(kind, "s"), d.Kind) || slices.Contains(shortKinds[d.Kind], kind)
		return isKind && writtenName(d) == name
	})
	if len(found) == 0 {
		all := indexes(docs, func(manifest.Document) bool { return true })
		return 0, fmt.Errorf("--from: the files hold no %q; they hold: %s", options.From, cmp.Or(list(docs, all), "none of Argo's objects"))
	}
	if near := slices.DeleteFunc(slices.Clone(found), func(i int) bool { return docs[i].Namespace != options.Namespace }); len(near) > 0 {
		found = near
	}
	if len(found) > 1 {
		return 0, fmt.Errorf("--from: the files hold %q %d times: %s", options.From, len(found), list(docs, found))
	}
	return found[0], nil
}

// indexes finds those of Argo's objects for which a condition holds.
func indexes(docs []manifest.Document, holds func(manifest.Document) bool) (found []int) {
	for i, d := range docs {
		if d.IsArgo() && holds(d) {
			found = append(found, i)
		}
	}
	return found
}

// canRun reports whether a template or CronWorkflow has somewhere to start.
func canRun(d manifest.Document, entrypoint string) bool {
	spec := specOf(d)
	if entrypoint == "" {
		return d.Kind == api.KindCronWorkflow || at[string](spec, "entrypoint") != ""
	}
	return spec["workflowTemplateRef"] != nil || named(objectsAt(spec, "templates"), entrypoint) != nil
}

func nothingRuns(docs []manifest.Document, entrypoint string) error {
	all := indexes(docs, func(manifest.Document) bool { return true })
	switch {
	case len(all) == 0:
		return errors.New("the files hold no Workflow, CronWorkflow, WorkflowTemplate or ClusterWorkflowTemplate")
	case entrypoint != "":
		return fmt.Errorf("--entrypoint: there is no template %q in %s", entrypoint, list(docs, all))
	}
	return fmt.Errorf("the files hold no Workflow, and there is no entrypoint in %s; name one with --entrypoint", list(docs, all))
}

func theOnly(docs []manifest.Document, candidates []int, what string) (int, error) {
	if len(candidates) > 1 {
		return 0, fmt.Errorf("the files hold %d %s; choose one with --from: %s", len(candidates), what, list(docs, candidates))
	}
	return candidates[0], nil
}

// list names documents as --from does.
func list(docs []manifest.Document, chosen []int) string {
	var names []string
	for _, i := range chosen {
		names = append(names, fmt.Sprintf("%s/%s (%s)", strings.ToLower(docs[i].Kind), writtenName(docs[i]), docs[i].File))
	}
	return strings.Join(names, ", ")
}

func writtenName(d manifest.Document) string {
	if d.Name != "" {
		return d.Name
	}
	return at[string](parse(d.JSON), "metadata", "generateName")
}

// keyOf, like refsOf, leaves out the namespace.
func keyOf(d manifest.Document) templateKey { return templateKey{kind: d.Kind, name: d.Name} }

// refsOf returns the shared templates that a spec names. Its workflowTemplateRef comes first.
func refsOf(spec object) (refs []templateKey) {
	for _, o := range within[object](spec) {
		for _, field := range []string{"workflowTemplateRef", "templateRef"} {
			if ref := at[object](o, field); at[bool](ref, "clusterScope") {
				refs = append(refs, templateKey{kind: api.KindClusterWorkflowTemplate, name: nameOf(ref)})
			} else if ref != nil {
				refs = append(refs, templateKey{kind: api.KindWorkflowTemplate, name: nameOf(ref)})
			}
		}
	}
	return refs
}
