package submission

import (
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
)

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
