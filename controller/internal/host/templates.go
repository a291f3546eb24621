package host

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/store"
)

// templates holds the watched templates of one resource.
type templates struct {
	mu  sync.RWMutex
	all map[types.NamespacedName]*store.Object
}

func (t *templates) get(name types.NamespacedName) *store.Object {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.all[name]
}

// feed returns the informer with handlers that keep t.
func (t *templates) feed(i informer[*store.Object]) informer[*store.Object] {
	nameOf := func(o *store.Object) types.NamespacedName {
		return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
	}
	i.listed = func(all []*store.Object, _ store.Version) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.all = make(map[types.NamespacedName]*store.Object, len(all))
		for _, o := range all {
			t.all[nameOf(o)] = o
		}
	}
	i.seen = func(o *store.Object) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.all[nameOf(o)] = o
	}
	i.left = func(o *store.Object) {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.all, nameOf(o))
	}
	return i
}
