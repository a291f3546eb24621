// Package kubeclient is a typed client for the few built-in resources that a replica uses.
//
// It stands in for client-go's clientset, any part of which links in every API group that
// Kubernetes has: a third of a replica's code, and so of the memory that it starts with.
package kubeclient

import (
	"context"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
)

var (
	scheme     = newScheme()
	codecs     = serializer.NewCodecFactory(scheme).WithoutConversion()
	parameters = runtime.NewParameterCodec(scheme)
)

func newScheme() *runtime.Scheme {
	s := runtime.NewScheme()
	groups := runtime.SchemeBuilder{
		corev1.AddToScheme, coordinationv1.AddToScheme, policyv1.AddToScheme, authorizationv1.AddToScheme, appsv1.AddToScheme,
	}
	utilruntime.Must(groups.AddToScheme(s))
	return s
}

// Resource is the client of one resource in one namespace. The clientset's own clients fit it too.
type Resource[T any] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Create(ctx context.Context, object T, options metav1.CreateOptions) (T, error)
	Update(ctx context.Context, object T, options metav1.UpdateOptions) (T, error)
	Patch(ctx context.Context, name string, t types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (T, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// Listed is a Resource that is also listed and watched.
type Listed[T, L any] interface {
	Resource[T]
	List(ctx context.Context, options metav1.ListOptions) (L, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// ConfigMaps is the client of one namespace's ConfigMaps.
type ConfigMaps = Listed[*corev1.ConfigMap, *corev1.ConfigMapList]

// Leases is the client of one namespace's Leases.
type Leases = Listed[*coordinationv1.Lease, *coordinationv1.LeaseList]

// Secrets is the client of one namespace's Secrets.
type Secrets = Resource[*corev1.Secret]

// Client talks protobuf to one API server.
type Client struct {
	// Core makes requests under /api/v1, or at any absolute path.
	Core                                      rest.Interface
	coordination, policy, authorization, apps rest.Interface
}

// New returns a client that sends its requests through client or, if that is nil, as config says.
func New(config *rest.Config, client *http.Client) (_ *Client, err error) {
	if client == nil {
		if client, err = rest.HTTPClientFor(config); err != nil {
			return nil, err
		}
	}
	c := &Client{}
	for group, into := range map[schema.GroupVersion]*rest.Interface{
		corev1.SchemeGroupVersion: &c.Core, coordinationv1.SchemeGroupVersion: &c.coordination,
		policyv1.SchemeGroupVersion: &c.policy, authorizationv1.SchemeGroupVersion: &c.authorization,
		appsv1.SchemeGroupVersion: &c.apps,
	} {
		if *into, err = ForGroup(config, client, group, runtime.ContentTypeProtobuf); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// ForGroup returns an untyped client of any API group.
func ForGroup(config *rest.Config, client *http.Client, group schema.GroupVersion, contentType string) (rest.Interface, error) {
	config = rest.CopyConfig(config)
	config.APIPath = "/apis"
	if group.Group == corev1.GroupName {
		config.APIPath = "/api"
	}
	config.ContentConfig = rest.ContentConfig{ContentType: contentType, GroupVersion: &group, NegotiatedSerializer: codecs}
	return rest.RESTClientForConfigAndClient(config, client)
}

type object[T any] interface {
	*T
	runtime.Object
	metav1.Object
}

type list[L any] interface {
	*L
	runtime.Object
}

func single[T any, P object[T]](client rest.Interface, resource, namespace string) *gentype.Client[P] {
	return gentype.NewClient(resource, client, parameters, namespace, func() P { return new(T) })
}

func listed[T, L any, P object[T], Q list[L]](client rest.Interface, resource, namespace string) *gentype.ClientWithList[P, Q] {
	return gentype.NewClientWithList(resource, client, parameters, namespace, func() P { return new(T) }, func() Q { return new(L) })
}

// Pods returns a client of one namespace or, for lists and watches with the empty name, of all. The others do likewise.
func (c *Client) Pods(namespace string) Listed[*corev1.Pod, *corev1.PodList] {
	return listed[corev1.Pod, corev1.PodList](c.Core, "pods", namespace)
}

// ConfigMaps is like Pods.
func (c *Client) ConfigMaps(namespace string) ConfigMaps {
	return listed[corev1.ConfigMap, corev1.ConfigMapList](c.Core, "configmaps", namespace)
}

// Leases is like Pods.
func (c *Client) Leases(namespace string) Leases {
	return listed[coordinationv1.Lease, coordinationv1.LeaseList](c.coordination, "leases", namespace)
}

// Secrets is like Pods.
func (c *Client) Secrets(namespace string) Secrets {
	return single[corev1.Secret](c.Core, "secrets", namespace)
}

// Events is like Pods.
func (c *Client) Events(namespace string) Listed[*corev1.Event, *corev1.EventList] {
	return listed[corev1.Event, corev1.EventList](c.Core, "events", namespace)
}

// ServiceAccounts is like Pods.
func (c *Client) ServiceAccounts(namespace string) Resource[*corev1.ServiceAccount] {
	return single[corev1.ServiceAccount](c.Core, "serviceaccounts", namespace)
}

// PVCs is like Pods.
func (c *Client) PVCs(namespace string) Resource[*corev1.PersistentVolumeClaim] {
	return single[corev1.PersistentVolumeClaim](c.Core, "persistentvolumeclaims", namespace)
}

// PDBs is like Pods.
func (c *Client) PDBs(namespace string) Resource[*policyv1.PodDisruptionBudget] {
	return single[policyv1.PodDisruptionBudget](c.policy, "poddisruptionbudgets", namespace)
}

// Deployments is like Pods.
func (c *Client) Deployments(namespace string) Listed[*appsv1.Deployment, *appsv1.DeploymentList] {
	return listed[appsv1.Deployment, appsv1.DeploymentList](c.apps, "deployments", namespace)
}

// StatefulSets is like Pods.
func (c *Client) StatefulSets(namespace string) Listed[*appsv1.StatefulSet, *appsv1.StatefulSetList] {
	return listed[appsv1.StatefulSet, appsv1.StatefulSetList](c.apps, "statefulsets", namespace)
}

// Namespaces returns the client of namespaces.
func (c *Client) Namespaces() Listed[*corev1.Namespace, *corev1.NamespaceList] {
	return listed[corev1.Namespace, corev1.NamespaceList](c.Core, "namespaces", "")
}

// AccessReviews returns the client that asks about the caller's own permissions.
func (c *Client) AccessReviews() Resource[*authorizationv1.SelfSubjectAccessReview] {
	return single[authorizationv1.SelfSubjectAccessReview](c.authorization, "selfsubjectaccessreviews", "")
}

// HTTP1TransportFor is [rest.TransportFor] for a transport that never takes up HTTP/2.
func HTTP1TransportFor(config *rest.Config) (http.RoundTripper, error) {
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	return rest.TransportFor(config)
}
