package spec

import corev1 "k8s.io/api/core/v1"

// Synchronization lists locks, which are taken together or not at all.
type Synchronization struct {
	Semaphores []Semaphore `json:"semaphores,omitempty"`
	Mutexes    []Mutex     `json:"mutexes,omitempty"`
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
