package api

// AnnotationPermits marks a workflow that has asked for a lock or a parallelism permit. On a pod, it lists the locks
// that the pod runs under. docs/design/locks.md gives its formats.
const AnnotationPermits = "oarlock.dev/permits"

// LabelParallelismLimit is a namespace's own limit, in place of the controller's namespaceParallelism.
const LabelParallelismLimit = "workflows.argoproj.io/parallelism-limit"

// SynchronizationStatus lists the locks that a workflow holds and waits for.
type SynchronizationStatus struct {
	Semaphore LockStatus[SemaphoreHolding] `json:"semaphore,omitzero"`
	Mutex     LockStatus[MutexHolding]     `json:"mutex,omitzero"`
}

// LockStatus has the locks of one kind. An entry of Waiting names the lock's holders, not its waiters.
type LockStatus[T any] struct {
	Holding []T `json:"holding,omitempty"`
	Waiting []T `json:"waiting,omitempty"`
}

// SemaphoreHolding names a semaphore's holders, each as NAMESPACE/WORKFLOW or NAMESPACE/WORKFLOW/NODE-ID.
type SemaphoreHolding struct {
	Semaphore string   `json:"semaphore,omitempty"`
	Holders   []string `json:"holders,omitempty"`
}

// MutexHolding names a mutex's holder.
type MutexHolding struct {
	Mutex  string `json:"mutex,omitempty"`
	Holder string `json:"holder,omitempty"`
}

// NodeSynchronization names the lock that a node waits for.
type NodeSynchronization struct {
	Waiting string `json:"waiting,omitempty"`
}

// AwaitsLock reports whether the node may start nothing until it has its locks.
func (n *Node) AwaitsLock() bool { return n.Synchronization.Waiting != "" && !n.Phase.Finished() }
