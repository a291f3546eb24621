package submission

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
)

const (
	fieldManager = "oarlock-run"
	// requestTimeout keeps a cluster that does not answer from holding the run up.
	requestTimeout = 20 * time.Second
	// replyGrace lets an interrupted run wait for the reply to its create. It needs the workflow's name to terminate it.
	replyGrace = 2 * time.Second
)

// RefusedError reports an object that the cluster does not take as it is written.
type RefusedError struct{ error }

// Cluster is where a submission goes.
type Cluster struct {
	client dynamic.Interface
	mapper meta.RESTMapperWithContext
}

// NewCluster makes no request.
func NewCluster(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.Timeout = requestTimeout
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	kinds, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Cluster{client: client,
		mapper: restmapper.NewDeferredDiscoveryRESTMapperWithContext(memory.NewMemCacheClientWithContext(kinds))}, nil
}

// Apply creates or updates the other objects, then creates the Workflow and returns it.
func (c *Cluster) Apply(ctx context.Context, s *Submission) (*unstructured.Unstructured, error) {
	var namespaces, others []manifest.Document
	for i, d := range s.docs {
		switch {
		case d.Kind == "Namespace":
			namespaces = append(namespaces, d)
		case i != s.workflow && d.Kind != "": // Lint has warned of a document with no kind.
			others = append(others, d)
		}
	}
	for _, d := range others {
		if err := c.checkStub(ctx, d, s.namespace); err != nil {
			return nil, err
		}
	}
	for _, d := range slices.Concat(namespaces, others) {
		if _, err := c.apply(ctx, d, s.namespace); err != nil {
			return nil, err
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	creating, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(replyGrace, cancel) })()
	return c.apply(creating, s.docs[s.workflow], s.namespace)
}

// checkStub refuses a shared template with stubs, if the cluster has a real one of that name.
func (c *Cluster) checkStub(ctx context.Context, d manifest.Document, namespace string) error {
	isStubbed := func(data []byte) bool {
		return at[string](parse(data), "metadata", "annotations", annotationStubbed) != ""
	}
	if !isShared(d) || !isStubbed(d.JSON) {
		return nil
	}
	var err error
	if live := c.library(ctx, namespace, &err)(d.Kind, d.Namespace, d.Name); live != nil && !isStubbed(live) {
		return &RefusedError{fmt.Errorf("%s: %s %s: it exists on the cluster, and --stub would replace it for everyone who uses it; "+
			"run without --kubeconfig, or in another namespace", d.File, d.Kind, d.Name)}
	}
	return err
}

func (c *Cluster) apply(ctx context.Context, d manifest.Document, namespace string) (*unstructured.Unstructured, error) {
	applied, err := c.write(ctx, d, namespace)
	if err == nil {
		return applied, nil
	}
	// The API server reports an unknown or mistyped field of an applied object as its own failure.
	misfit := strings.Contains(err.Error(), "failed to create typed patch object")
	refused := misfit || meta.IsNoMatchError(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.IsRequestEntityTooLargeError(err)
	err = fmt.Errorf("%s: %s: %w", d.File, strings.TrimSpace(d.Kind+" "+d.Name), err)
	if refused {
		return nil, &RefusedError{err}
	}
	return nil, err
}

func (c *Cluster) write(ctx context.Context, d manifest.Document, namespace string) (*unstructured.Unstructured, error) {
	o, err := objectOf(d)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	kind := o.GroupVersionKind()
	mapping, err := c.mapper.RESTMappingWithContext(ctx, kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	o.SetNamespace(cmp.Or(d.Namespace, namespace))
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		o.SetNamespace("")
	}
	forgetLastCluster(o)
	resource := c.client.Resource(mapping.Resource).Namespace(o.GetNamespace())

	if isArgo(d, "Workflow") || o.GetName() == "" {
		return resource.Create(ctx, o, metav1.CreateOptions{FieldManager: fieldManager})
	}
	return resource.Apply(ctx, o.GetName(), o, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
}

// objectOf returns the object to send. For Argo's kinds it does what the argo command does: it corrects the apiVersion, and
// drops unknown fields outside the spec, which the API server would refuse.
func objectOf(d manifest.Document) (*unstructured.Unstructured, error) {
	data := []byte(d.JSON)
	if d.IsArgo() {
		var known api.WorkflowTemplate
		err := kjson.Unmarshal(data, &known)
		if err != nil {
			return nil, err
		}
		known.APIVersion = api.APIVersion
		if data, err = json.Marshal(known); err != nil {
			return nil, err
		}
	}
	o := new(unstructured.Unstructured)
	return o, o.UnmarshalJSON(data)
}

// forgetLastCluster removes what a cluster has added to an object, so that the output of `kubectl get` can be created again.
func forgetLastCluster(o *unstructured.Unstructured) {
	delete(o.Object, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	for _, label := range []string{api.LabelCompleted, api.LabelPhase} {
		unstructured.RemoveNestedField(o.Object, "metadata", "labels", label)
	}
	unstructured.RemoveNestedField(o.Object, "metadata", "annotations", api.AnnotationFinished)
}
