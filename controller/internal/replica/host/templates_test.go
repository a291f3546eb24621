package host

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// stalledCache returns a cache whose reads end only when the test calls the function that it also returns.
func stalledCache() (*templateCache, func(namespace, name string, size int)) {
	reads := map[types.NamespacedName]*templateEntry{}
	t := &templateCache{
		entries: map[types.NamespacedName]*templateEntry{}, bytes: map[string]int{},
		fetch: func(key types.NamespacedName, e *templateEntry) { reads[key] = e },
	}
	return t, func(namespace, name string, size int) {
		template := &store.Object{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, JSON: make([]byte, size)}
		t.fill(nameOf(template), reads[nameOf(template)], template)
	}
}

func TestANamespacesTemplatesTakeOnlyTheirShareOfMemory(t *testing.T) {
	cache, answer := stalledCache()
	holds := func(namespace, name string, size int) bool {
		cache.get(namespace, name)
		answer(namespace, name, size)
		return cache.get(namespace, name) != nil
	}
	const large = maxTemplateBytes * 2 / 3
	if !holds("a", "first", large) || !holds("a", "small", 1) || holds("a", "second", large) || !holds("b", "first", large) {
		t.Fatalf("holding %v", cache.bytes)
	}
	if cache.remove(types.NamespacedName{Namespace: "a", Name: "first"}); !holds("a", "third", large) {
		t.Errorf("no room was made: %v", cache.bytes)
	}
	for i := range 2 * maxTemplateBytes / templateOverhead {
		cache.get("c", fmt.Sprint(i))
	}
	if cache.bytes["c"] != maxTemplateBytes {
		t.Errorf("reads in flight take %d bytes", cache.bytes["c"])
	}
}

func TestATemplateThatChangesWhileItIsReadIsNotKept(t *testing.T) {
	cache, answer := stalledCache()
	cache.get("a", "t")
	cache.remove(types.NamespacedName{Namespace: "a", Name: "t"})
	if answer("a", "t", 1); len(cache.bytes) > 0 || cache.get("a", "t") != nil {
		t.Errorf("holding %v", cache.bytes)
	}
}

func TestAReplicaHoldsTheTemplatesThatItUsesAsTheyAreNow(t *testing.T) {
	b := newRig(t)
	for _, name := range []string{"used", "unused"} {
		b.create("WorkflowTemplate", name, `, "annotations": {"edition": "first"}`, `"spec": {`+instantSpec+"}")
	}
	env := b.start(func(*Options) {}).env
	awaitEdition := func(edition string) {
		b.await("the "+edition+" edition", func() bool {
			held := env.Template(store.WorkflowTemplates, b.namespace, "used")
			return held != nil && strings.Contains(string(held.JSON), edition)
		})
	}
	awaitEdition("first")
	for _, name := range []string{"unused", "used"} {
		b.check(b.admin.CoreV1().RESTClient().Patch(types.MergePatchType).
			AbsPath("/apis", api.APIVersion, "namespaces", b.namespace, "workflowtemplates", name).
			Body([]byte(`{"metadata": {"annotations": {"edition": "second"}}}`)).Do(t.Context()).Error())
	}
	awaitEdition("second")
	env.templates.mu.Lock()
	defer env.templates.mu.Unlock()
	if len(env.templates.entries) != 1 {
		t.Errorf("holding %v", env.templates.entries)
	}
}
