package host

import (
	"slices"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/internal/store"
)

func TestNamespacesTakeTurnsAndBurstsCoalesce(t *testing.T) {
	q := newQueue()
	defer q.ShutDown()
	for _, key := range strings.Fields("a/1 a/2 a/1 a/3 a/4 b/1 c/1 b/2") {
		namespace, name, _ := strings.Cut(key, "/")
		q.Add(store.Key{Namespace: namespace, Name: name})
	}
	var order []string
	for q.Len() > 0 {
		key, _ := q.Get()
		order = append(order, key.String())
		q.Done(key)
	}
	if want := strings.Fields("a/1 b/1 c/1 a/2 b/2 a/3 a/4"); !slices.Equal(order, want) {
		t.Errorf("order = %v, want %v", order, want)
	}
}
