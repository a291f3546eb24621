package host

import (
	"context"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// maxTemplateBytes bounds the templates that a replica holds for one namespace. The rest are read when they are needed.
	maxTemplateBytes = 16 << 20
	// templateOverhead is about the memory that a template takes besides its JSON.
	templateOverhead = 1 << 10
)

// templateCache holds the watched WorkflowTemplates, or the ClusterWorkflowTemplates.
type templateCache struct {
	mu   sync.RWMutex
	held templateSet
}

func (t *templateCache) get(namespace, name string) *store.Object {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.held.all[types.NamespacedName{Namespace: namespace, Name: name}]
}

// informer returns the informer that fills the cache.
func (t *templateCache) informer(source informer.Source, resource store.Resource) informer.Informer[*store.Object] {
	i := source.Objects(resource, "")
	// The list is read a page at a time, so that the templates for which there is no room are never all in memory.
	i.List = func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		list, room := &store.ObjectList{}, newTemplateSet()
		at, err := source.Kube.Each(ctx, resource, source.Namespace, "", store.Whole, func(o *store.Object) {
			if room.put(o) {
				list.Items = append(list.Items, o)
			}
		})
		list.ResourceVersion = strconv.FormatUint(uint64(at), 10)
		return list, err
	}
	i.OnList = func(all []*store.Object, _ store.Version) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.held = newTemplateSet()
		for _, o := range all {
			t.held.put(o)
		}
	}
	i.OnUpdate = func(o *store.Object) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.held.put(o)
	}
	i.OnDelete = func(o *store.Object) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.held.remove(o)
	}
	return i
}

// templateSet keeps each namespace's templates within maxTemplateBytes.
type templateSet struct {
	all   map[types.NamespacedName]*store.Object
	bytes map[string]int
}

func newTemplateSet() templateSet {
	return templateSet{map[types.NamespacedName]*store.Object{}, map[string]int{}}
}

func nameOf(o *store.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}

// put adds a template if there is room for it, and reports whether there was. Its earlier version is removed either way.
func (s templateSet) put(o *store.Object) bool {
	s.remove(o)
	total := s.bytes[o.Namespace] + len(o.JSON) + templateOverhead
	if total > maxTemplateBytes {
		return false
	}
	s.all[nameOf(o)], s.bytes[o.Namespace] = o, total
	return true
}

func (s templateSet) remove(o *store.Object) {
	if held := s.all[nameOf(o)]; held != nil {
		delete(s.all, nameOf(o))
		s.bytes[o.Namespace] -= len(held.JSON) + templateOverhead
	}
	if s.bytes[o.Namespace] == 0 {
		delete(s.bytes, o.Namespace)
	}
}
