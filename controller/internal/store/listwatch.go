package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
)

const acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

func (k *Kube) collection(resource Resource, namespace string, options metav1.ListOptions, accept string) *rest.Request {
	return k.request(http.MethodGet, resource, namespace).SetHeader("Accept", accept).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// List returns the objects that options selects, in namespace or, if that is empty, in all.
func (k *Kube) List(ctx context.Context, resource Resource, namespace string, options metav1.ListOptions) (*ObjectList, error) {
	return list(ctx, k.collection(resource, namespace, options, runtime.ContentTypeJSON))
}

// ListMetadata is List without the objects' content.
func (k *Kube) ListMetadata(ctx context.Context, resource Resource, namespace string, options metav1.ListOptions) (*ObjectList, error) {
	return list(ctx, k.collection(resource, namespace, options, acceptMetadataList))
}

// Watch streams changes to what List would return. Its events hold an *Object.
func (k *Kube) Watch(ctx context.Context, resource Resource, namespace string, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	return stream(ctx, k.collection(resource, namespace, options, runtime.ContentTypeJSON), jsonEvents)
}

// WatchMetadata is Watch without the objects' content.
func (k *Kube) WatchMetadata(ctx context.Context, resource Resource, namespace string, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	return stream(ctx, k.collection(resource, namespace, opts, acceptMetadata), metadataEvents)
}

func list(ctx context.Context, request *rest.Request) (*ObjectList, error) {
	body, err := send(ctx, request)
	if err != nil {
		return nil, err
	}
	return decodeList(body)
}

func stream(ctx context.Context, request *rest.Request, events func(io.ReadCloser) watch.Decoder) (watch.Interface, error) {
	body, err := request.Stream(ctx)
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcher(events(body), reporter), nil
}

// These are the values of the argument whole, which says how much of each object to read.
const (
	Whole        = true
	MetadataOnly = false
)

// The sizes of a page, of whole objects and of their metadata.
const (
	wholePage    = 50
	metadataPage = 500
)

// CurrentVersion returns a resourceVersion from which a watch brings every later change, and no earlier one.
func (k *Kube) CurrentVersion(ctx context.Context, resource Resource, namespace string) (string, error) {
	page, err := k.ListMetadata(ctx, resource, namespace, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "", err
	}
	return page.ResourceVersion, nil
}

// EachWorkflow is Each for workflows.
func (k *Kube) EachWorkflow(ctx context.Context, namespace, labels string, whole bool, visit func(*Object)) (Version, error) {
	return k.Each(ctx, Workflows, namespace, labels, whole, visit)
}

// Each visits the objects that labels selects, or only their metadata, with one page in memory
// at a time. It returns the version of the first page, after which a watch misses nothing.
func (k *Kube) Each(ctx context.Context, resource Resource, namespace, labels string, whole bool, visit func(*Object)) (Version, error) {
	list, options := k.ListMetadata, metav1.ListOptions{LabelSelector: labels, Limit: metadataPage}
	if whole {
		list, options.Limit = k.List, wholePage
	}
	var at Version
	for {
		page, err := list(ctx, resource, namespace, options)
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Continue != "" {
			// The list has taken so long that its version has expired. The API server offers to go on at a newer one.
			options.Continue = status.ErrStatus.Continue
			continue
		}
		if err != nil {
			return 0, err
		}
		for _, o := range page.Items {
			visit(o)
		}
		at = cmp.Or(at, VersionOf(page.ResourceVersion))
		if page.Continue == "" {
			return at, nil
		}
		options.Continue = page.Continue
	}
}

// OfInstance returns the label requirement that selects the objects of one instanceID, which may be empty.
func OfInstance(instanceID string) string {
	if instanceID == "" {
		return "!" + api.LabelInstanceID
	}
	return api.LabelInstanceID + "=" + instanceID
}
