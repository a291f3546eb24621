package host

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// maxTemplateBytes bounds the templates that a replica holds for one namespace. The rest are read each time that they are needed.
	maxTemplateBytes = 16 << 20
	// templateOverhead is about the memory that a template takes besides its JSON.
	templateOverhead = 1 << 10
)

// templateCache holds those of the WorkflowTemplates, or of the ClusterWorkflowTemplates, that this replica has been asked for.
// It watches the metadata of all, and forgets a template when that changes. Until it watches, it holds nothing.
type templateCache struct {
	mu sync.Mutex
	// fetch reads a template into its entry, in the background.
	fetch   func(types.NamespacedName, *templateEntry)
	entries map[types.NamespacedName]*templateEntry
	bytes   map[string]int
}

// A templateEntry is made before its template is read, so that a change during the read removes it.
type templateEntry struct {
	// template is nil during the read, and if there was no room for it.
	template *store.Object
}

func (e *templateEntry) size() int {
	if e.template == nil {
		return templateOverhead
	}
	return templateOverhead + len(e.template.JSON)
}

// get returns nil if the caller must read the template itself this time.
func (t *templateCache) get(namespace, name string) *store.Object {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if e := t.entries[key]; e != nil {
		return e.template
	}
	if t.entries != nil && t.reserve(namespace, templateOverhead) {
		t.entries[key] = &templateEntry{}
		t.fetch(key, t.entries[key])
	}
	return nil
}

// informer returns the informer that keeps the cache true. Templates are read under ctx.
func (t *templateCache) informer(ctx context.Context, source informer.Source, resource store.Resource) informer.Informer[*store.Object] {
	t.fetch = func(key types.NamespacedName, e *templateEntry) {
		go func() {
			template, _ := source.Kube.Get(ctx, resource, key.Namespace, key.Name) // The caller's own read reports any error.
			t.fill(key, e, template)
		}()
	}
	i := source.Metadata(resource, "")
	// The cache starts empty, so there is nothing to list.
	i.List = source.StartNow(resource)
	i.OnList = func([]*store.Object, store.Version) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.entries, t.bytes = map[types.NamespacedName]*templateEntry{}, map[string]int{}
	}
	i.OnUpdate = func(o *store.Object) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.remove(nameOf(o))
	}
	i.OnDelete = i.OnUpdate
	return i
}

func nameOf(o *store.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}

// fill takes the result of an entry's read, which is nil if that failed.
func (t *templateCache) fill(key types.NamespacedName, e *templateEntry, template *store.Object) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.entries[key] != e:
	case template == nil:
		t.remove(key)
	case t.reserve(key.Namespace, len(template.JSON)):
		e.template = template
	}
}

// reserve reports whether the namespace had room for so many more bytes.
func (t *templateCache) reserve(namespace string, size int) bool {
	fits := t.bytes[namespace]+size <= maxTemplateBytes
	if fits {
		t.bytes[namespace] += size
	}
	return fits
}

func (t *templateCache) remove(key types.NamespacedName) {
	if e := t.entries[key]; e != nil {
		delete(t.entries, key)
		t.bytes[key.Namespace] -= e.size()
	}
	if t.bytes[key.Namespace] == 0 {
		delete(t.bytes, key.Namespace)
	}
}
