package schema

import (
	"io/fs"
	"reflect"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Workflow returns the schema of a file of workflows.
func Workflow(repository fs.FS) ([]byte, error) {
	g := newGenerator(repository)
	workflow, cron := g.of(reflect.TypeFor[spec.Workflow]()), g.of(reflect.TypeFor[spec.Cron]())
	// The Go type keeps this field as JSON text.
	g.definitions["spec.Cron"].Properties["workflowSpec"] = workflow

	object := func(spec *node) *node {
		return &node{Additional: false, Properties: map[string]*node{
			// Lint only warns of another version.
			"apiVersion": {Type: []string{"string"}, Pattern: "^" + regexp.QuoteMeta(api.Group) + "(/|$)"},
			"kind":       {},
			"metadata":   g.of(reflect.TypeFor[metav1.ObjectMeta]()),
			"spec":       spec,
			"status":     {},
		}}
	}
	kinds := []string{api.KindWorkflow, api.KindWorkflowTemplate, api.KindClusterWorkflowTemplate}
	return g.file("Argo workflow, as Oarlock reads it", api.APIVersion, append(kinds, api.KindCronWorkflow),
		whenKind(oneOf(kinds...), object(workflow)), whenKind(oneOf(api.KindCronWorkflow), object(cron)))
}
