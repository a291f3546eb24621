// Package locklist says who holds each lock and who waits for it. It is behind `oarlock locks` and a part of `oarlock why`.
// It follows each chain of holders to its end, and names the deadlocks that package waitfor finds.
//
// It only reads, with the caller's own permissions, and asks neither etcd nor a replica. It does not need to: a workflow
// records its permits and its lock requests in an annotation, and a pod records the permits that it runs under.
package locklist

import (
	"cmp"
	"encoding/json"
	"time"

	"oarlock.dev/oarlock/controller/api"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// Lock is a mutex, a semaphore or a limit on parallelism that is in use.
type Lock struct {
	Name string `json:"name"`
	// Kind is mutex, semaphore or parallelism.
	Kind string `json:"kind"`
	// Database says that other installations may hold it and wait for it too. Theirs are not listed.
	Database bool `json:"database,omitempty"`
	// Limit is nil if it could not be read.
	Limit   *int     `json:"limit,omitempty"`
	Holders []Holder `json:"holders"`
	// Queue is in the order in which it is served.
	Queue []Waiter `json:"queue"`
	// Deadlock is the one because of which some of its waiters never get it.
	Deadlock *Deadlock `json:"deadlock,omitempty"`

	id permit.Lock
}

// Holder has one of a lock's permits.
type Holder struct {
	Namespace string `json:"namespace"`
	Workflow  string `json:"workflow"`
	// Node is a display name. It and NodeID are empty if the whole workflow holds the permit.
	Node   string `json:"node,omitempty"`
	NodeID string `json:"nodeID,omitempty"`
	// Stopping says that the holder has ended, and keeps the permit until its containers have exited.
	Stopping bool `json:"stopping,omitempty"`
	// Reserved says that the permit is only kept for it, until the controller can update the workflow.
	Reserved bool `json:"reserved,omitempty"`
}

func (h Holder) String() string {
	name := h.Namespace + "/" + h.Workflow
	if node := cmp.Or(h.Node, h.NodeID); node != "" {
		name += " (" + node + ")"
	}
	return name
}

// Waiter is a workflow in a lock's queue.
type Waiter struct {
	// Place counts from 1.
	Place     int       `json:"place"`
	Namespace string    `json:"namespace"`
	Workflow  string    `json:"workflow"`
	Priority  int32     `json:"priority"`
	Created   time.Time `json:"created"`
	// Nodes are the display names of those of its nodes that this lock keeps waiting.
	Nodes []string `json:"nodes,omitempty"`
	// Both say that a deadlock keeps it from the lock: one that it is in, or one of other workflows.
	Deadlocked     bool `json:"deadlocked,omitempty"`
	BehindDeadlock bool `json:"behindDeadlock,omitempty"`

	party *party
}

func waiterOf(wf *api.Workflow) Waiter {
	var spec struct{ Priority int32 }
	// The workflow's own priority wins over its template's. Errors do not matter: a workflow with an unreadable spec has ended.
	_ = json.Unmarshal(wf.Status.StoredWorkflowTemplateSpec, &spec)
	_ = json.Unmarshal(wf.Spec, &spec)
	return Waiter{Namespace: wf.Namespace, Workflow: wf.Name, Priority: spec.Priority, Created: wf.CreationTimestamp.UTC()}
}

// compare orders waiters as their queue serves them.
func (w Waiter) compare(other Waiter) int { return w.rank().Compare(other.rank()) }

func (w Waiter) rank() permit.Rank {
	return permit.Rank{Priority: w.Priority, Created: w.Created.Unix(), Namespace: w.Namespace, Name: w.Workflow}
}

// Place is where a workflow stands in the queue of one lock.
type Place struct {
	Lock string `json:"lock"`
	// Holders names the first few of those that hold its Held permits.
	Holders []string `json:"holders"`
	Held    int      `json:"held"`
	// Place counts from 1, among the Waiting workflows.
	Place   int `json:"place"`
	Waiting int `json:"waiting"`
	// Partial says that there may be more of both, in namespaces or installations that were not read.
	Partial bool `json:"partial,omitempty"`
	// Chain leads from a holder of the lock, through the locks that each holder waits for, to one that waits for none or
	// for a lock of Deadlock. Omitted counts the links that are left out before its last.
	Chain   []Link `json:"chain,omitempty"`
	Omitted int    `json:"omitted,omitempty"`
	// Deadlock is set if the workflow never gets the lock until a person acts. It is in that deadlock, or else BehindDeadlock.
	Deadlock       *Deadlock `json:"deadlock,omitempty"`
	BehindDeadlock bool      `json:"behindDeadlock,omitempty"`
}
