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

// Create makes what a workflow needs, in the first namespace, whichever the documents name.
func (s *Site) Create(ctx context.Context, docs []manifest.Document) error {
	client, err := dynamic.NewForConfig(s.config)
	if err != nil {
		return err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(s.Client.Discovery()))
	for _, d := range docs {
		// A service account that a workflow names may be in its files too.
		if err := s.create(ctx, client, mapper, d); err != nil && (d.Kind != "ServiceAccount" || !apierrors.IsAlreadyExists(err)) {
			return fmt.Errorf("%s: %s %s: %w", d.File, d.Kind, d.Name, err)
		}
	}
	return nil
}

func (s *Site) create(ctx context.Context, client dynamic.Interface, mapper meta.RESTMapper, d manifest.Document) error {
	object, err := s.Adopt(d.JSON)
	if err != nil {
		return err
	}
	kind := object.GroupVersionKind()
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	namespace := s.Home()
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		if namespace = ""; s.Remote != nil {
			return errors.New("it belongs to no namespace, and the harness changes nothing in your cluster outside its own")
		}
	}
	_, err = client.Resource(mapping.Resource).Namespace(namespace).Create(ctx, object, metav1.CreateOptions{})
	return err
}

// Adopt returns an object, given as JSON, with the site's labels, and with nothing that ties it to another place or run.
func (s *Site) Adopt(text []byte) (*unstructured.Unstructured, error) {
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
	given.SetLabels(labels.Merge(own, s.Labels()))
	given.SetAnnotations(annotations)
	return given, nil
}
