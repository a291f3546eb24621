package replay

import (
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
)

// objects answer from the record if they can, and otherwise from what exists now.
type objects struct {
	*original
	present runner.Objects
	// salt is added to the values that are only known as they are now.
	salt string
	// missing names what neither had, and given holds all that was found.
	missing []string
	given   []any
}

func (o *objects) Plugins(string) []corev1.ConfigMap { return nil }

func (o *objects) Template(namespace string, ref plan.Ref) *api.WorkflowTemplate {
	kept, present := o.templates[ref], o.present.Template(namespace, ref)
	if kept == nil && present == nil {
		o.missing = append(o.missing, ref.String())
		return nil
	}
	t := &api.WorkflowTemplate{TypeMeta: metav1.TypeMeta{APIVersion: api.APIVersion, Kind: api.KindWorkflowTemplate}}
	if t.Name = ref.Name; ref.Cluster {
		t.Kind = api.KindClusterWorkflowTemplate
	}
	if present != nil {
		// The record lacks the templates that the run never came to.
		var now struct{ Templates []json.RawMessage }
		_ = json.Unmarshal(present.Spec, &now)
		if t.Spec = withTemplates(kept, now.Templates).encode(); kept == nil {
			t.Spec = present.Spec
		}
	} else {
		t.Spec = kept.encode()
	}
	o.given = append(o.given, t)
	return t
}

func (o *objects) ConfigMap(namespace, name string) *corev1.ConfigMap {
	c := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, Data: map[string]string{}}
	c.Name, c.Labels = name, map[string]string{api.LabelConfigMapType: "Parameter"}
	present := o.present.ConfigMap(namespace, name)
	if present != nil && present.Labels[api.LabelConfigMapType] == "Parameter" {
		for key, value := range present.Data {
			c.Data[key] = value + o.salt
		}
	}
	if maps.Copy(c.Data, o.configMaps[name]); len(c.Data) == 0 {
		o.missing = append(o.missing, fmt.Sprintf("ConfigMap %q", name))
		return nil
	}
	o.given = append(o.given, c)
	return c
}
