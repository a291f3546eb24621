package apimodel

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	jsoniter "github.com/json-iterator/go"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// JSON is the codec of the models and the checks. With encoding/json they would cost more than the product.
var JSON = jsoniter.Config{EscapeHTML: true, SortMapKeys: true, CaseSensitive: true}.Froze()

// The resources that other packages name.
const (
	Pods          = "pods"
	ConfigMaps    = "configmaps"
	Events        = "events"
	Leases        = "leases"
	Workflows     = "workflows"
	CronWorkflows = "cronworkflows"
	TaskResults   = "workflowtaskresults"
)

var argo = schema.GroupVersion{Group: "argoproj.io", Version: "v1alpha1"}

var kinds = map[string]schema.GroupVersionKind{
	Pods:                       corev1.SchemeGroupVersion.WithKind("Pod"),
	ConfigMaps:                 corev1.SchemeGroupVersion.WithKind("ConfigMap"),
	Events:                     corev1.SchemeGroupVersion.WithKind("Event"),
	"namespaces":               corev1.SchemeGroupVersion.WithKind("Namespace"),
	"secrets":                  corev1.SchemeGroupVersion.WithKind("Secret"),
	"deployments":              appsv1.SchemeGroupVersion.WithKind("Deployment"),
	"statefulsets":             appsv1.SchemeGroupVersion.WithKind("StatefulSet"),
	Leases:                     coordinationv1.SchemeGroupVersion.WithKind("Lease"),
	Workflows:                  argo.WithKind("Workflow"),
	CronWorkflows:              argo.WithKind("CronWorkflow"),
	TaskResults:                argo.WithKind("WorkflowTaskResult"),
	"workflowtemplates":        argo.WithKind("WorkflowTemplate"),
	"clusterworkflowtemplates": argo.WithKind("ClusterWorkflowTemplate"),
}

func isCustom(resource string) bool { return kinds[resource].Group == argo.Group }

// An Object is a built-in type or a *Custom. One that the server has stored is never changed.
type Object interface {
	metav1.Object
	runtime.Object
}

// A Key names an object.
type Key struct{ Resource, Namespace, Name string }

// KeyOf returns the key of an object of the given resource.
func KeyOf(resource string, o metav1.Object) Key { return Key{resource, o.GetNamespace(), o.GetName()} }

func (k Key) String() string { return k.Resource + "/" + k.Namespace + "/" + k.Name }

func (k Key) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: kinds[k.Resource].Group, Resource: k.Resource}
}

// Custom is a custom resource.
type Custom struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	// Fields holds all but the type and the metadata.
	Fields map[string]json.RawMessage
}

// ParseCustom reads a custom resource.
func ParseCustom(text []byte) (*Custom, error) {
	c := &Custom{Fields: map[string]json.RawMessage{}}
	reader := JSON.BorrowIterator(text)
	defer JSON.ReturnIterator(reader)
	reader.ReadMapCB(func(reader *jsoniter.Iterator, name string) bool {
		switch name {
		case "apiVersion":
			c.APIVersion = reader.ReadString()
		case "kind":
			c.Kind = reader.ReadString()
		case "metadata":
			reader.ReadVal(&c.ObjectMeta)
		default:
			c.Fields[name] = bytes.TrimSpace(reader.SkipAndReturnBytes())
		}
		return true
	})
	return c, reader.Error
}

// MarshalJSON implements json.Marshaler.
func (c *Custom) MarshalJSON() ([]byte, error) {
	meta, err := JSON.Marshal(&c.ObjectMeta)
	parts := [][]byte{[]byte(`{"apiVersion":"` + c.APIVersion + `","kind":"` + c.Kind + `","metadata":`), meta}
	for _, name := range slices.Sorted(maps.Keys(c.Fields)) {
		parts = append(parts, []byte(`,"`+name+`":`), c.Fields[name])
	}
	return bytes.Join(append(parts, []byte("}")), nil), err
}

// DeepCopyObject implements runtime.Object.
func (c *Custom) DeepCopyObject() runtime.Object {
	return &Custom{c.TypeMeta, *c.DeepCopy(), maps.Clone(c.Fields)}
}

// SameJSON reports whether two texts hold one value. Both must be compact, and escaped as Go does it.
func SameJSON(a, b json.RawMessage) bool {
	if len(a) != len(b) || bytes.Equal(a, b) {
		return len(a) == len(b)
	}
	var x, y any
	return JSON.Unmarshal(a, &x) == nil && JSON.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func clone(o Object) Object { return o.DeepCopyObject().(Object) }

func metaOf(o Object) *metav1.ObjectMeta {
	return o.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
}
