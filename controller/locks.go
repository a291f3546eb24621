package controller

import (
	"context"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/inspect/locklist"
)

type (
	// Lock is a mutex, a semaphore or a limit on parallelism that is in use.
	Lock = locklist.Lock
	// Holder has one of a lock's permits.
	Holder = locklist.Holder
	// Waiter is a workflow in a lock's queue.
	Waiter = locklist.Waiter
	// Deadlock is workflows that hold locks and wait for each other's, or one that waits for its own.
	Deadlock = locklist.Deadlock
	// LockLink is one holder in a chain of locks, with what keeps it from releasing its permit.
	LockLink = locklist.Link
	// LockOptions say which locks to list.
	LockOptions = locklist.Options
)

// Locks returns the locks and parallelism limits that are held or waited for, as the workflows and pods record them.
// Like Explain it only reads, with the caller's own permissions. If those do not reach all namespaces,
// partial says that holders and waiters in the others are missing.
func Locks(ctx context.Context, cluster *rest.Config, o LockOptions) (locks []*Lock, partial bool, err error) {
	return locklist.List(ctx, cluster, o)
}
