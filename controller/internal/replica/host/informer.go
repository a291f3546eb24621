package host

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/backoff"
)

// relistBackOff replaces client-go's, which would leave a shard blind for up to a minute.
var relistBackOff = backoff.Exponential{First: 150 * time.Millisecond, Max: 4 * time.Second}.Start()

// informer is client-go's reflector, feeding handlers directly. A shared informer would keep
// a second copy of every object beside the operator's cache, and would hide the version of
// each list, which that cache needs to tell a deleted object from one that it has just made.
type informer[T runtime.Object] struct {
	name   string
	labels string
	fields string
	list   listFunc
	watch  func(context.Context, metav1.ListOptions) (watch.Interface, error)

	listed func(all []T, at store.Version)
	seen   func(T)
	left   func(T)
}

// start runs the informer in the group until ctx ends. The channel closes once the first list is handled.
func (i informer[T]) start(ctx context.Context, group *sync.WaitGroup) <-chan struct{} {
	synced := make(chan struct{})
	var expected T
	backOff := relistBackOff
	reflector := cache.NewReflectorWithOptions(i.listWatch(), expected,
		sink[T]{i, sync.OnceFunc(func() { close(synced) })}, cache.ReflectorOptions{Name: i.name, Backoff: &backOff})
	group.Go(func() { reflector.RunWithContext(ctx) })
	return synced
}

func (i informer[T]) listWatch() cache.ListerWatcher {
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		// Every list is a consistent read, whatever version the reflector would settle for.
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return i.list(ctx, metav1.ListOptions{LabelSelector: i.labels, FieldSelector: i.fields})
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = i.labels, i.fields
			return i.watch(ctx, options)
		},
	}, plainLists{})
}

// plainLists turns streaming lists off: they end on a bookmark, so a lagging watch would delay a hand-over.
type plainLists struct{}

func (plainLists) IsWatchListSemanticsUnSupported() bool { return true }

// sink is the reflector's store.
type sink[T runtime.Object] struct {
	informer[T]
	synced func()
}

func (s sink[T]) Add(object any) error    { s.seen(object.(T)); return nil }
func (s sink[T]) Update(object any) error { s.seen(object.(T)); return nil }
func (s sink[T]) Delete(object any) error { s.left(object.(T)); return nil }
func (s sink[T]) Resync() error           { return nil }

func (s sink[T]) Replace(objects []any, resourceVersion string) error {
	all := make([]T, len(objects))
	for i, object := range objects {
		all[i] = object.(T)
	}
	s.listed(all, store.VersionOf(resourceVersion))
	s.synced()
	return nil
}

// objects returns an informer of a custom resource, with no handlers yet.
func (h *Host) objects(resource store.Resource, namespace, labels string) informer[*store.Object] {
	return informer[*store.Object]{
		name: string(resource), labels: labels,
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return h.kube.List(ctx, resource, namespace, options)
		},
		watch: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return h.kube.Watch(ctx, resource, namespace, options)
		},
	}
}

// metadata is objects without their content, in the namespace that is served.
func (h *Host) metadata(resource store.Resource, labels string) informer[*store.Object] {
	return informer[*store.Object]{
		name: string(resource), labels: labels,
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return h.kube.ListMetadata(ctx, resource, h.namespace, options)
		},
		watch: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return h.kube.WatchMetadata(ctx, resource, h.namespace, options)
		},
	}
}

// configMaps returns an informer of the ConfigMaps of one name, with no handlers yet.
func (h *Host) configMaps(namespace, name string) informer[*corev1.ConfigMap] {
	client := h.kube.Core().ConfigMaps(namespace)
	return informer[*corev1.ConfigMap]{
		name: name, fields: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String(),
		list: untyped(client.List), watch: client.Watch,
	}
}

// untyped makes a typed client's List fit an informer.
func untyped[L runtime.Object](list func(context.Context, metav1.ListOptions) (L, error)) listFunc {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	}
}
