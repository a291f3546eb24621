package walk

import (
	"reflect"
	"slices"
	"testing"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// A new field of spec.Template fails this test until it has a body, or is listed as a setting.
func TestEveryTypeOfTemplateHasABody(t *testing.T) {
	settings := []string{
		"Name", "Annotations", "Inputs", "Outputs", "Memoize", "RetryStrategy", "Parallelism", "FailFast", "ActiveDeadlineSeconds",
		"Timeout", "PendingTimeout", "Synchronization", "Metrics", "PodSettings", "Metadata", "ArchiveLocation", "Daemon",
		"InitContainers", "Sidecars", "PriorityClassName", "Priority",
	}
	for field := range reflect.TypeFor[spec.Template]().Fields() {
		if slices.Contains(settings, field.Name) {
			continue
		}
		var template spec.Template
		switch value := reflect.ValueOf(&template).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.Pointer:
			value.Set(reflect.New(field.Type.Elem()))
		case reflect.Slice:
			value.Set(reflect.MakeSlice(field.Type, 0, 0))
		}
		if body, ok := bodyOf(template.NodeType()); !ok || body.run == nil {
			t.Errorf("a template with only %s has the node type %q, which bodyOf does not know", field.Name, template.NodeType())
		}
	}
}
