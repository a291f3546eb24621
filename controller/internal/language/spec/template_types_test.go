package spec

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// Each field of Template is set alone. TemplateTypes, CountTypes and NodeType must agree on whether that gives it a type.
func TestEveryTemplateTypeIsListedCountedAndHasANodeType(t *testing.T) {
	found := 0
	for field := range reflect.TypeFor[Template]().Fields() {
		var template Template
		switch value := reflect.ValueOf(&template).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.Pointer:
			value.Set(reflect.New(field.Type.Elem()))
		case reflect.Slice:
			value.Set(reflect.MakeSlice(field.Type, 1, 1))
		}
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		listed := slices.Contains(TemplateTypes, name)
		if listed != (template.CountTypes() == 1) || listed != (template.NodeType() != "") {
			t.Errorf("%s: in TemplateTypes: %v, CountTypes: %d, NodeType: %q", name, listed, template.CountTypes(), template.NodeType())
		}
		if template.CallsOut() && !template.NodeType().RunsPod() {
			t.Errorf("%s calls out, and so needs a pod, but a %s node has none", name, template.NodeType())
		}
		if listed {
			found++
		}
	}
	if found != len(TemplateTypes) {
		t.Errorf("only %d of %v are fields of Template", found, TemplateTypes)
	}
}
