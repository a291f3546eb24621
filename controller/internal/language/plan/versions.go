package plan

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// This file converts the fields of Argo 3 to the form that the engine reads. As in Argo, that happens after merging: a
// workflow's `mutex` replaces the `mutex` of its defaults, and is added to their `mutexes`. The stored spec keeps the
// form that its author wrote, so that a client of Argo 3 can read it and write it back.

// retired lists, for each type, the fields that some Argo 3 accepts and none acts on. Argo 3 itself writes
// an empty key into each memoize that it stores.
var retired = map[reflect.Type][]string{
	reflect.TypeFor[spec.MemoConfigMap]():                 {"key", "optional"},
	reflect.TypeFor[metav1.ObjectMeta]():                  {"clusterName"},
	reflect.TypeFor[corev1.PersistentVolumeClaimStatus](): {"resizeStatus"},
}

// RetiredFields names the fields that are accepted in a t and ignored.
func RetiredFields(t reflect.Type) []string { return retired[t] }

// templateWithLockLists returns t with `mutex` and `semaphore` moved into their lists. It does not edit t.
func templateWithLockLists(t *spec.Template) *spec.Template {
	locks := t.Synchronization.AsLists()
	if locks == t.Synchronization {
		return t
	}
	edited := *t
	edited.Synchronization = locks
	return &edited
}
