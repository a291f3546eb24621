package runner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/internal/install"
)

// Objects are what a workflow may read from its cluster.
type Objects interface {
	// Template and ConfigMap return nil for one that does not exist. The caller does not edit what they return.
	Template(namespace string, ref plan.Ref) *api.WorkflowTemplate
	ConfigMap(namespace, name string) *corev1.ConfigMap
	// Plugins returns the ConfigMaps that describe executor plugins.
	Plugins(namespace string) []corev1.ConfigMap
}

// Files are Objects that were read from files. One that names no namespace is in all. The zero value is empty.
type Files struct {
	templates  map[objectKey]*api.WorkflowTemplate
	configMaps map[objectKey]*corev1.ConfigMap
}

type objectKey struct {
	namespace string
	plan.Ref
}

// Add keeps an object, in place of any other of its name. It passes over the kinds that workflows do not read.
func (f *Files) Add(kind string, data json.RawMessage) error {
	if f.templates == nil {
		f.templates, f.configMaps = map[objectKey]*api.WorkflowTemplate{}, map[objectKey]*corev1.ConfigMap{}
	}
	switch kind {
	case api.KindWorkflowTemplate, api.KindClusterWorkflowTemplate:
		t := &api.WorkflowTemplate{}
		if err := json.Unmarshal(data, t); err != nil {
			return fmt.Errorf("reading a %s: %w", kind, err)
		}
		key := objectKey{t.Namespace, plan.Ref{Name: t.Name}}
		if kind == api.KindClusterWorkflowTemplate {
			key.namespace, key.Cluster = "", true
		}
		f.templates[key] = t
	case "ConfigMap":
		c := &corev1.ConfigMap{}
		if err := json.Unmarshal(data, c); err != nil {
			return fmt.Errorf("reading a ConfigMap: %w", err)
		}
		f.configMaps[objectKey{c.Namespace, plan.Ref{Name: c.Name}}] = c
	}
	return nil
}

// WithConfigMap returns a copy in which the ConfigMaps of a name have some keys set. If there is none, it makes one that
// parameters may read, and whose first key is its default artifact repository.
func (f *Files) WithConfigMap(name string, data map[string]string) *Files {
	with := &Files{templates: f.templates, configMaps: map[objectKey]*corev1.ConfigMap{}}
	found := false
	for key, c := range f.configMaps {
		if c.Name == name {
			c, found = c.DeepCopy(), true
			c.Data = labels.Merge(c.Data, data)
		}
		with.configMaps[key] = c
	}
	if !found {
		c := &corev1.ConfigMap{Data: data}
		c.Name, c.Labels = name, map[string]string{api.LabelConfigMapType: "Parameter"}
		if len(data) > 0 {
			c.Annotations = map[string]string{storage.AnnotationDefaultRepository: slices.Min(slices.Collect(maps.Keys(data)))}
		}
		with.configMaps[objectKey{"", plan.Ref{Name: name}}] = c
	}
	return with
}

// Template implements Objects.
func (f *Files) Template(namespace string, ref plan.Ref) *api.WorkflowTemplate {
	return cmp.Or(f.templates[objectKey{namespace, ref}], f.templates[objectKey{"", ref}])
}

// ConfigMap implements Objects.
func (f *Files) ConfigMap(namespace, name string) *corev1.ConfigMap {
	ref := plan.Ref{Name: name}
	return cmp.Or(f.configMaps[objectKey{namespace, ref}], f.configMaps[objectKey{"", ref}])
}

// ArgoConfigMap returns the ConfigMap of a name or, if that is empty, the one whose name ends in the usual way, as a
// chart's does. If no name is given and there is none, it returns an empty one.
func (f *Files) ArgoConfigMap(name string) (*corev1.ConfigMap, error) {
	var found []*corev1.ConfigMap
	for _, c := range f.configMaps {
		if name != "" && c.Name == name || name == "" && strings.HasSuffix(c.Name, install.ArgoConfigMap) {
			found = append(found, c)
		}
	}
	switch {
	case len(found) > 1:
		return nil, fmt.Errorf("the files hold %d ConfigMaps that could be Argo's; name one, or leave the others out", len(found))
	case len(found) == 1:
		return found[0], nil
	case name != "":
		return nil, fmt.Errorf("the files hold no ConfigMap %q", name)
	}
	return &corev1.ConfigMap{}, nil
}

// Plugins implements Objects.
func (f *Files) Plugins(namespace string) (plugins []corev1.ConfigMap) {
	for _, c := range f.configMaps {
		if c.Labels[api.LabelConfigMapType] == "ExecutorPlugin" && cmp.Or(c.Namespace, namespace) == namespace {
			plugins = append(plugins, *c)
		}
	}
	slices.SortFunc(plugins, func(a, b corev1.ConfigMap) int { return strings.Compare(a.Name, b.Name) })
	return plugins
}
