package conformance

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
	"oarlock.dev/oarlock/test/internal/witness"
)

// unbuilt lists the fields that Oarlock refuses, under the fields that hold them.
// Take one out when it is built, and its files are judged like the rest.
var unbuilt = map[string][]string{
	"artifacts": {"plugin"},
}

// refusedByName reports whether a workflow uses something unbuilt. If so, it must have ended before any pod, naming the field.
func refusedByName(t *testing.T, ns *rig.Namespace, submitted *unstructured.Unstructured, wf witness.Workflow) bool {
	spec := submitted.Object["spec"]
	if name, found, _ := unstructured.NestedString(submitted.Object, "spec", "workflowTemplateRef", "name"); found {
		if template, err := cluster.Dynamic.Resource(client.Resource("workflowtemplates")).Namespace(ns.Name).Get(t.Context(), name, metav1.GetOptions{}); err == nil {
			spec = []any{spec, template.Object["spec"]}
		}
	}
	used := unbuiltIn("spec", spec)
	if len(used) == 0 {
		return false
	}
	named := slices.ContainsFunc(used, func(field string) bool { return strings.Contains(wf.Status.Message, field) })
	if !named || !wf.Status.Phase.Unsuccessful() || len(ns.Pods(wf.Name)) > 0 {
		t.Errorf("want a refusal that names one of %q, got %s", used, ns.Describe(wf.Name))
	}
	t.Logf("refused by name: %s", used[0])
	return true
}

func unbuiltIn(parent string, tree any) (used []string) {
	switch tree := tree.(type) {
	case []any:
		for _, item := range tree {
			used = append(used, unbuiltIn(parent, item)...)
		}
	case map[string]any:
		for key, value := range tree {
			if slices.Contains(unbuilt[parent], key) {
				used = append(used, key)
			}
			used = append(used, unbuiltIn(key, value)...)
		}
	}
	return used
}
