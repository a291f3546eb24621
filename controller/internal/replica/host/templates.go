package host

import (
	"context"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// maxTemplateBytes bounds the templates that a replica holds for one namespace. The rest are read when they are needed.
	maxTemplateBytes = 16 << 20
	// templateOverhead is about what a template takes besides its JSON.
	templateOverhead = 1 << 10
)

// templates holds the watched templates of one resource.
type templates struct {
	mu   sync.RWMutex
	held templateSet
}

// templateSet keeps each namespace within maxTemplateBytes.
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

// put reports whether there is room for a template. Its earlier version goes either way.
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
	held := s.all[nameOf(o)]
	if held == nil {
		return
	}
	delete(s.all, nameOf(o))
	if s.bytes[o.Namespace] -= len(held.JSON) + templateOverhead; s.bytes[o.Namespace] == 0 {
		delete(s.bytes, o.Namespace)
	}
}

func (t *templates) get(name types.NamespacedName) *store.Object {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.held.all[name]
}

// templates returns the informer that keeps the templates of a resource.
func (h *Host) templates(resource store.Resource, namespace string) informer[*store.Object] {
	t, i := h.env.templates[resource], h.objects(resource, namespace, "")
	// One page at a time, so that what there is no room for is never all in memory.
	i.list = func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		list, room := &store.ObjectList{}, newTemplateSet()
		at, err := h.kube.Each(ctx, resource, namespace, "", true, func(o *store.Object) {
			if room.put(o) {
				list.Items = append(list.Items, o)
			}
		})
		list.ResourceVersion = strconv.FormatUint(uint64(at), 10)
		return list, err
	}
	i.listed = func(all []*store.Object, _ store.Version) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.held = newTemplateSet()
		for _, o := range all {
			t.held.put(o)
		}
	}
	i.seen = func(o *store.Object) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.held.put(o)
	}
	i.left = func(o *store.Object) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.held.remove(o)
	}
	return i
}
