// Package informer lists and watches one resource, and calls a handler for each change.
//
// It is client-go's reflector with no store behind it. A shared informer would keep a second copy of every object
// beside the reconciler's cache. It would also hide the resourceVersion of each list, which that cache needs
// to tell an object that was deleted from one that it has only just created.
package informer

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"oarlock.dev/oarlock/controller/internal/migrate/marks"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/backoff"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/split"
)

// Backoff paces lists that fail. It replaces client-go's, which would leave a shard without events for up to a minute.
var Backoff = backoff.Exponential{First: 150 * time.Millisecond, Max: 4 * time.Second}

// An Informer follows the objects that its selectors match. Its handlers are called one at a time.
type Informer[T runtime.Object] struct {
	// Name appears in client-go's log.
	Name           string
	Labels, Fields string
	// Shards is a shardSelector. An API server may ignore it.
	Shards string
	List   cache.ListWithContextFunc
	Watch  cache.WatchFuncWithContext
	// Limit, unless nil, makes each list wait its turn.
	Limit ListLimit

	// OnList is given every object at the start, and again whenever the watch has to start over.
	OnList func(all []T, at store.Version)
	// OnUpdate is given an object that is new or has changed.
	OnUpdate func(T)
	// OnDelete is given an object that was deleted, or that has stopped matching the selectors.
	OnDelete func(T)
}

// Start runs the informer in the group until ctx ends. The channel closes once OnList has first returned.
func (i Informer[T]) Start(ctx context.Context, group *sync.WaitGroup) <-chan struct{} {
	synced := make(chan struct{})
	handlers := sink[T]{i, sync.OnceFunc(func() { close(synced) })}
	source := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) { return i.list(ctx) },
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector, options.ShardSelector = i.Labels, i.Fields, i.Shards
			return i.Watch(ctx, options)
		},
	}, plainLists{})
	var expected T
	options := cache.ReflectorOptions{Name: i.Name, Backoff: new(Backoff.Start())}
	reflector := cache.NewReflectorWithOptions(source, expected, handlers, options)
	group.Go(func() { reflector.RunWithContext(ctx) })
	return synced
}

// StartIfAllowed is Start for what the permissions of an earlier version may not list. If a list is forbidden,
// the informer calls forbidden and stops.
func (i Informer[T]) StartIfAllowed(ctx context.Context, group *sync.WaitGroup, forbidden func(error)) {
	ctx, giveUp := context.WithCancel(ctx)
	list := i.List
	i.List = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		all, err := list(ctx, options)
		if apierrors.IsForbidden(err) {
			forbidden(err)
			giveUp()
		}
		return all, err
	}
	i.Start(ctx, group)
}

// Only returns an informer whose handlers are given just the objects that are wanted. Set the handlers first.
func (i Informer[T]) Only(wanted func(T) bool) Informer[T] {
	onList, onUpdate, onDelete := i.OnList, i.OnUpdate, i.OnDelete
	i.OnList = func(all []T, at store.Version) {
		onList(slices.DeleteFunc(all, func(o T) bool { return !wanted(o) }), at)
	}
	i.OnUpdate = func(o T) {
		if wanted(o) {
			onUpdate(o)
		}
	}
	i.OnDelete = func(o T) {
		if wanted(o) {
			onDelete(o)
		}
	}
	return i
}

// ListOnce gives each object to OnUpdate, and starts no watch. It is for a caller that must know whether the list failed.
func (i Informer[T]) ListOnce(ctx context.Context) error {
	list, err := i.list(ctx)
	if err != nil {
		return err
	}
	return meta.EachListItem(list, func(object runtime.Object) error { return sink[T]{Informer: i}.Add(object) })
}

// list is always a consistent read, though the reflector would accept an older version.
func (i Informer[T]) list(ctx context.Context) (all runtime.Object, err error) {
	err = i.Limit.Do(ctx, func() error {
		all, err = i.List(ctx, metav1.ListOptions{LabelSelector: i.Labels, FieldSelector: i.Fields, ShardSelector: i.Shards})
		return err
	})
	return all, err
}

// plainLists turns streaming lists off. They end on a bookmark, so a watch that lags would delay a hand-over.
type plainLists struct{}

func (plainLists) IsWatchListSemanticsUnSupported() bool { return true }

// sink takes the place of the reflector's store, and passes each call on to a handler.
type sink[T runtime.Object] struct {
	Informer[T]
	synced func()
}

func (s sink[T]) Add(object any) error    { s.OnUpdate(object.(T)); return nil }
func (s sink[T]) Update(object any) error { s.OnUpdate(object.(T)); return nil }
func (s sink[T]) Delete(object any) error { s.OnDelete(object.(T)); return nil }
func (s sink[T]) Resync() error           { return nil }

func (s sink[T]) Replace(objects []any, resourceVersion string) error {
	all := make([]T, len(objects))
	for i, object := range objects {
		all[i] = object.(T)
	}
	s.OnList(all, store.VersionOf(resourceVersion))
	s.synced()
	return nil
}

// Typed returns an informer of a built-in resource, with no selectors or handlers yet.
func Typed[T, L runtime.Object](name string, client kubeclient.Listed[T, L]) Informer[T] {
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}
	return Informer[T]{Name: name, List: list, Watch: client.Watch}
}

// ConfigMapsNamed returns an informer of the ConfigMaps of one name, in a namespace or, if that is empty, in all. It has no handlers yet.
func ConfigMapsNamed(client *kubeclient.Client, namespace, name string) Informer[*corev1.ConfigMap] {
	i := Typed(name, client.ConfigMaps(namespace))
	i.Fields = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	return i
}

// A Source says where an installation's custom resources are, and makes informers of them.
type Source struct {
	Kube *store.Kube
	// Namespace is empty for all namespaces, and InstanceID is empty for an installation that has none.
	Namespace, InstanceID string
	// Sides is nil unless namespaces are split with Argo. No selector can express it, so the handlers go by it.
	Sides split.Sides
}

// Runs reports whether a workflow that the selectors match is Oarlock's to run.
func (s Source) Runs(wf *store.Object) bool { return marks.OarlockRuns(s.Sides, &wf.ObjectMeta) }

// Adopted reports whether an object's namespace is wholly Oarlock's.
func (s Source) Adopted(o *store.Object) bool { return s.Sides.Of(o.Namespace).Phase == split.Oarlock }

// Selector joins label requirements, and adds the one that selects this installation's objects.
func (s Source) Selector(requirements ...string) string {
	return strings.Join(append(requirements, store.OfInstance(s.InstanceID)), ",")
}

// Objects returns an informer of whole objects, with no handlers yet.
func (s Source) Objects(resource store.Resource, labels string) Informer[*store.Object] {
	return Informer[*store.Object]{
		Name: string(resource), Labels: labels,
		List: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return s.Kube.List(ctx, resource, s.Namespace, options)
		},
		Watch: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return s.Kube.Watch(ctx, resource, s.Namespace, options)
		},
	}
}

// Metadata is like Objects, but reads only the objects' metadata.
func (s Source) Metadata(resource store.Resource, labels string) Informer[*store.Object] {
	return Informer[*store.Object]{
		Name: string(resource), Labels: labels,
		List: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return s.Kube.ListMetadata(ctx, resource, s.Namespace, options)
		},
		Watch: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return s.Kube.WatchMetadata(ctx, resource, s.Namespace, options)
		},
	}
}

// StartNow returns a List that finds nothing, for an informer that needs only the changes from now on.
func (s Source) StartNow(resource store.Resource) cache.ListWithContextFunc {
	return func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		now, err := s.Kube.CurrentVersion(ctx, resource, s.Namespace)
		return &store.ObjectList{ListMeta: metav1.ListMeta{ResourceVersion: now}}, err
	}
}
