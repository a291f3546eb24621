package environment

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
)

// Create creates the objects that a workflow needs. They go in the first namespace, whatever namespace the documents name.
func (env *Environment) Create(ctx context.Context, docs []manifest.Document) error {
	client, err := dynamic.NewForConfig(env.config)
	if err != nil {
		return err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(env.Client.Discovery()))
	for _, d := range docs {
		// A service account that a workflow names may be in its files too.
		if err := env.create(ctx, client, mapper, d); err != nil && (d.Kind != "ServiceAccount" || !apierrors.IsAlreadyExists(err)) {
			return fmt.Errorf("%s: %s %s: %w", d.File, d.Kind, d.Name, err)
		}
	}
	return nil
}

func (env *Environment) create(ctx context.Context, client dynamic.Interface, mapper meta.RESTMapper, d manifest.Document) error {
	object, err := env.Adopt(d.JSON)
	if err != nil {
		return err
	}
	kind := object.GroupVersionKind()
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	namespace := env.Home()
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		namespace = ""
		if env.Remote != nil {
			return errors.New("it belongs to no namespace, and the harness changes nothing in your cluster outside its own")
		}
	}
	_, err = client.Resource(mapping.Resource).Namespace(namespace).Create(ctx, object, metav1.CreateOptions{})
	return err
}

// Adopt returns an object, given as JSON, with the environment's labels, and with nothing that ties it to another cluster or
// run.
func (env *Environment) Adopt(text []byte) (*unstructured.Unstructured, error) {
	given := &unstructured.Unstructured{}
	if err := given.UnmarshalJSON(text); err != nil {
		return nil, err
	}
	name, own, annotations := given.GetName(), given.GetLabels(), given.GetAnnotations()
	for _, key := range []string{api.LabelInstanceID, api.LabelCompleted, api.LabelPhase} {
		delete(own, key)
	}
	delete(annotations, api.AnnotationFinished)
	delete(given.Object, "metadata")
	delete(given.Object, "status")
	given.SetName(name)
	given.SetLabels(labels.Merge(own, env.Labels()))
	given.SetAnnotations(annotations)
	return given, nil
}
