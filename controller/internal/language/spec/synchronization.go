package spec

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Synchronization lists locks, which are taken together or not at all.
type Synchronization struct {
	Semaphores []Semaphore `json:"semaphores,omitempty"`
	Mutexes    []Mutex     `json:"mutexes,omitempty"`

	// Semaphore and Mutex are Argo 3's forms. Package plan moves them into the lists with AsLists.
	Semaphore *Semaphore `json:"semaphore,omitempty"`
	Mutex     *Mutex     `json:"mutex,omitempty"`
}

// AsLists returns the same locks with the singular ones added to the lists. It does not edit s, which may be nil.
func (s *Synchronization) AsLists() *Synchronization {
	if s == nil || s.Semaphore == nil && s.Mutex == nil {
		return s
	}
	return &Synchronization{Semaphores: withLock(s.Semaphores, s.Semaphore), Mutexes: withLock(s.Mutexes, s.Mutex)}
}

// withLock adds a lock unless the list has it: a spec that serves both Argo 3.5 and Argo 4 names it in both forms.
func withLock[T any](list []T, lock *T) []T {
	if lock == nil || slices.ContainsFunc(list, func(listed T) bool { return reflect.DeepEqual(listed, *lock) }) {
		return list
	}
	return append(slices.Clip(list), *lock)
}

// Asks reports whether there is any lock to take. s may be nil.
func (s *Synchronization) Asks() bool { return s != nil && len(s.Semaphores)+len(s.Mutexes) > 0 }

// Semaphore takes its limit from a ConfigMap or from the database.
type Semaphore struct {
	ConfigMapKeyRef *corev1.ConfigMapKeySelector `json:"configMapKeyRef,omitempty"`
	Database        *DatabaseKey                 `json:"database,omitempty"`
	// Namespace is by default the workflow's.
	Namespace string `json:"namespace,omitempty"`
}

// DatabaseKey names a semaphore that is shared through the database.
type DatabaseKey struct {
	Key string `json:"key"`
}

// Mutex has one holder at a time.
type Mutex struct {
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Database  bool   `json:"database,omitempty"`
}
