package host

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/store"
)

// requestsPerPass is how many requests one workflow has in flight, so that a fan-out
// neither crawls nor takes the API server from the workflows beside it.
const requestsPerPass = 8

// environment is the real operator.Environment, which a replica's shards share.
type environment struct {
	*settings
	templates map[store.Resource]*templates
	images    *images
	events    *events
}

func (e *environment) Now() time.Time { return time.Now() }

func (e *environment) Each(n int, do func(int)) {
	if n == 1 {
		do(0)
		return
	}
	var group errgroup.Group
	group.SetLimit(requestsPerPass)
	for i := range n {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait()
}

func (e *environment) Template(resource store.Resource, namespace, name string) *store.Object {
	if resource == store.ClusterWorkflowTemplates {
		namespace = ""
	}
	return e.templates[resource].get(types.NamespacedName{Namespace: namespace, Name: name})
}

func (e *environment) Image(ctx context.Context, key pod.ImageKey) engine.Answer {
	return e.images.lookUp(ctx, key)
}

func (e *environment) Publish(workflow store.Key, events []reconciler.Event) {
	e.events.publish(workflow, events, e.Config())
}
