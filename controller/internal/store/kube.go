package store

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/internal/kubeclient"
)

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

// Kube makes the requests of [API] and [Objects] to a real cluster.
type Kube struct {
	core *kubeclient.Client
	argo rest.Interface
	// openAccounts remembers the service accounts whose pods the cluster assigns no user. Its keys are of type openAccount.
	openAccounts *cache.LRUExpireCache
}

// NewKube returns a client that sends all its requests through client.
func NewKube(config *rest.Config, client *http.Client) (*Kube, error) {
	core, err := kubeclient.New(config, client)
	if err != nil {
		return nil, err
	}
	argo, err := kubeclient.ForGroup(config, client, schema.GroupVersion{Group: api.Group, Version: api.Version}, runtime.ContentTypeJSON)
	if err != nil {
		return nil, err
	}
	return &Kube{core: core, argo: argo, openAccounts: cache.NewLRUExpireCache(maxOpenAccounts)}, nil
}

// NewCommandKube is NewKube for a command, which bounds its own requests and so has no rate limit.
func NewCommandKube(config *rest.Config) (*Kube, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	return NewKube(config, client)
}

// Core returns the typed client, for watches and for requests that are not about one workflow.
func (k *Kube) Core() *kubeclient.Client { return k.core }

func (k *Kube) request(verb string, resource Resource, namespace string) *rest.Request {
	return k.argo.Verb(verb).NamespaceIfScoped(namespace, namespace != "").Resource(string(resource))
}

// write is request for one that will be given a body. That is JSON, and for a PATCH it is a merge patch.
func (k *Kube) write(verb string, resource Resource, namespace string) *rest.Request {
	contentType := runtime.ContentTypeJSON
	if verb == http.MethodPatch {
		contentType = string(types.MergePatchType)
	}
	return k.request(verb, resource, namespace).SetHeader("Content-Type", contentType)
}

// unvalidated spares the API server its search for unknown fields, whose warnings nobody would read.
func unvalidated(request *rest.Request) *rest.Request {
	return request.Param("fieldValidation", metav1.FieldValidationIgnore)
}

// send makes the request and returns the reply's body, or the status that the server gave.
func send(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

func sendForObject(ctx context.Context, request *rest.Request) (*Object, error) {
	body, err := send(ctx, request)
	if err != nil {
		return nil, err
	}
	o := &Object{JSON: body}
	if err := o.decodeMetadata(); err != nil {
		return nil, fmt.Errorf("decoding the reply: %w", err)
	}
	return o, nil
}

// Get implements Reader.
func (k *Kube) Get(ctx context.Context, resource Resource, namespace, name string) (*Object, error) {
	// A tenant can refer to a name that no object can have. client-go would fail with an error that is retried for ever.
	if len(rest.IsValidPathSegmentName(name)) > 0 {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: api.Group, Resource: string(resource)}, name)
	}
	return sendForObject(ctx, k.request(http.MethodGet, resource, namespace).Name(name))
}

// GetWorkflow reads a workflow live. It returns nil if the workflow is gone, even if another now has its name.
func GetWorkflow(ctx context.Context, reader Reader, key Key) (*Object, error) {
	wf, err := reader.Get(ctx, Workflows, key.Namespace, key.Name)
	if apierrors.IsNotFound(err) || err == nil && wf.UID != key.UID {
		return nil, nil
	}
	return wf, err
}

// PutWorkflow implements API. Only the metadata comes back, so the Object that it returns has that and the given body.
func (k *Kube) PutWorkflow(ctx context.Context, key Key, body []byte) (*Object, error) {
	o, err := sendForMetadata(ctx, unvalidated(k.write(http.MethodPut, Workflows, key.Namespace)).Name(key.Name).Body(body))
	if err != nil {
		return nil, err
	}
	o.JSON = body
	return o, nil
}

// LabelWorkflow implements API.
func (k *Kube) LabelWorkflow(ctx context.Context, o *Object, label, value string) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: o.ResourceVersion, Labels: map[string]string{label: value},
	}})
	if err != nil {
		return err
	}
	_, err = send(ctx, k.write(http.MethodPatch, Workflows, o.Namespace).Name(o.Name).SetHeader("Accept", acceptMetadata).Body(patch))
	return err
}

func trimmed(p *corev1.Pod, err error) (*corev1.Pod, error) {
	if err != nil {
		return nil, err
	}
	pod.Trim(p)
	return p, nil
}

// GetPod implements Reader.
func (k *Kube) GetPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return trimmed(k.core.Pods(namespace).Get(ctx, name, metav1.GetOptions{}))
}

// ListPods implements Reader.
func (k *Kube) ListPods(ctx context.Context, workflow Key) ([]*corev1.Pod, error) {
	if len(validation.IsValidLabelValue(workflow.Name)) > 0 {
		return nil, nil // No pod can bear that label, and the API server would refuse the selector.
	}
	return k.PodsWhere(ctx, workflow.Namespace, ofWorkflow(workflow))
}

// PodsWhere returns the pods that labels selects, trimmed, in namespace or, if that is empty, in all.
func (k *Kube) PodsWhere(ctx context.Context, namespace, labels string) ([]*corev1.Pod, error) {
	list, err := k.core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: labels})
	if err != nil {
		return nil, err
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i, p := range list.Items {
		pod.Trim(&p)
		pods[i] = &p
	}
	return pods, nil
}

func ofWorkflow(workflow Key) string { return api.LabelWorkflow + "=" + workflow.Name }

// ListPlugins implements Reader.
func (k *Kube) ListPlugins(ctx context.Context, namespace string) ([]corev1.ConfigMap, error) {
	list, err := k.core.ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: api.LabelConfigMapType + "=ExecutorPlugin"})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// GetConfigMap implements Reader.
func (k *Kube) GetConfigMap(ctx context.Context, namespace, name string) (*corev1.ConfigMap, error) {
	return k.core.ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
}

// GetServiceAccount implements Reader.
func (k *Kube) GetServiceAccount(ctx context.Context, namespace, name string) (*corev1.ServiceAccount, error) {
	return k.core.ServiceAccounts(namespace).Get(ctx, name, metav1.GetOptions{})
}

// NamespaceTerminating implements Reader. A namespaced installation may not read namespaces, so this asks in a dry run
// whether an Event could be created.
func (k *Kube) NamespaceTerminating(ctx context.Context, namespace string) (bool, error) {
	event := &corev1.Event{InvolvedObject: corev1.ObjectReference{Namespace: namespace}}
	event.GenerateName = "probe-"
	_, err := k.core.Events(namespace).Create(ctx, event, dryRun)
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return true, nil
	}
	return false, err
}
