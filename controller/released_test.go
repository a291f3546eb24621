package controller_test

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/api"
)

// These types are aliases of internal ones, which `make api` cannot compare with the released commit.
// So this file uses each as a released program may, and stops compiling if a field is renamed or changes its type.

var (
	text  string
	texts []string
	count int
	when  time.Time
)

var (
	_ = controller.Explanation{
		Namespace: text, Name: text, UID: text, Phase: api.Running, Message: text, Shard: text, LastWriter: text, Waits: []controller.Wait{},
	}
	_ = controller.Wait{Node: text, NodeID: text, Kind: text, Cause: text, Since: when, Until: text, Locks: []controller.Place{}}
	_ = controller.Place{Lock: text, Holders: texts, Held: count, Place: count, Waiting: count, Partial: true}
	_ = controller.Lock{Name: text, Kind: text, Database: true, Limit: &count, Holders: []controller.Holder{}, Queue: []controller.Waiter{}}
	_ = fmt.Stringer(controller.Holder{Namespace: text, Workflow: text, Node: text, NodeID: text, Stopping: true})
	_ = controller.Waiter{Place: count, Namespace: text, Workflow: text, Priority: int32(count), Created: when, Nodes: texts}
	_ = controller.LockOptions{Namespace: text, Fallback: text, ArgoNamespace: text, ConfigMap: text}
	_ = controller.ReleaseOptions{Namespace: text, Remit: nil, Patience: new(time.Minute), Report: func(string) {}}
	_ = controller.Released{Workflows: count, Pods: count}

	_ func(context.Context, *rest.Config, string, string) ([]controller.Explanation, error)         = controller.Explain
	_ func(context.Context, *rest.Config, controller.LockOptions) ([]*controller.Lock, bool, error) = controller.Locks
	_ func(context.Context, *rest.Config, controller.ReleaseOptions) (controller.Released, error)   = controller.Release
)
