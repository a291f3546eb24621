package controller

import (
	"cmp"
	"context"
	"time"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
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

	id permit.Lock
}

// Holder has one of a lock's permits.
type Holder struct {
	Namespace string `json:"namespace"`
	Workflow  string `json:"workflow"`
	// Node is a display name. It and NodeID are empty if the whole workflow holds the permit.
	Node   string `json:"node,omitempty"`
	NodeID string `json:"nodeID,omitempty"`
	// Stopping says that it has ended, and keeps the permit until its containers have exited.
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
}

func (w Waiter) rank() permit.Rank {
	return permit.Rank{Priority: w.Priority, Created: w.Created.Unix(), Namespace: w.Namespace, Name: w.Workflow}
}

// LockOptions say which locks to list.
type LockOptions struct {
	// Namespace leaves out the locks that neither lie in it nor are used from it. Empty means all.
	Namespace string
	// Fallback is the one namespace to read if the caller may not read all.
	Fallback string
	// ArgoNamespace and ConfigMap name Argo's ConfigMap, for the limits on parallelism.
	ArgoNamespace, ConfigMap string
}

// Locks returns the locks and parallelism limits that are held or waited for, as the workflows and pods
// record them. Like Explain it only reads, with the caller's own rights. If those do not reach
// all namespaces, partial says that holders and waiters in the others are missing.
func Locks(ctx context.Context, cluster *rest.Config, o LockOptions) (locks []*Lock, partial bool, err error) {
	kube, err := store.NewCommandKube(cluster)
	if err != nil {
		return nil, false, err
	}
	s, err := surveyLocks(ctx, kube, o.Fallback)
	if err != nil {
		return nil, false, err
	}
	locks, limits := s.locksOf(o.Namespace), limitReader{kube: kube, options: o, configMaps: map[[2]string]map[string]string{}}
	for _, l := range locks {
		l.Limit = limits.read(ctx, l.id)
	}
	return locks, s.partial, nil
}
