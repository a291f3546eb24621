package host

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/pod/image"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/replica/events"
	"oarlock.dev/oarlock/controller/internal/replica/settings"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// requestsPerReconcile is how many requests one workflow has in flight, so that a fan-out
	// neither crawls nor takes the API server from the workflows beside it.
	requestsPerReconcile = 8
	// imageTimeout is how long a reconcile waits for a registry, so that a slow one cannot take a shard's workers or delay a hand-over.
	imageTimeout = 500 * time.Millisecond
	// imageAnswerLife is longer than the reconciler's longest back-off, so that a late answer is still there for the next try.
	imageAnswerLife = 6 * time.Second
)

// environment implements reconciler.Environment for all of a replica's shards.
type environment struct {
	*settings.Store
	templates, clusterTemplates templateCache
	events                      *events.Sender
	images                      *image.Resolver
	// lookUps maps a pod.ImageKey to its latest *imageLookUp.
	lookUps sync.Map
}

func (e *environment) Now() time.Time { return time.Now() }

func (e *environment) Each(n int, do func(int)) {
	if n == 1 {
		do(0)
		return
	}
	var group errgroup.Group
	group.SetLimit(requestsPerReconcile)
	for i := range n {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait()
}

func (e *environment) Template(resource store.Resource, namespace, name string) *store.Object {
	if resource == store.ClusterWorkflowTemplates {
		return e.clusterTemplates.get("", name)
	}
	return e.templates.get(namespace, name)
}

func (e *environment) Publish(workflow store.Key, all []reconciler.Event) {
	e.events.Publish(workflow, all, e.Config())
}

// SendEvents sends the shards' Events until ctx ends, and then gives those that are still queued a few seconds.
func (h *Host) SendEvents(ctx context.Context) {
	sending, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() {
		defer stop()
		h.env.events.Flush(sending)
	})()
	h.env.events.Run(sending)
}

// An imageLookUp asks a registry for an image's command in the background. Its answer may be read once done is closed.
type imageLookUp struct {
	started time.Time
	done    chan struct{}
	answer  engine.Answer
}

// Image joins the image's look-up, or starts one. If the registry is slow, the reconcile gets an error and tries again later.
func (e *environment) Image(ctx context.Context, key pod.ImageKey) engine.Answer {
	entry, joined := e.lookUps.LoadOrStore(key, &imageLookUp{started: time.Now(), done: make(chan struct{})})
	lookUp := entry.(*imageLookUp)
	if !joined {
		go e.askRegistry(context.WithoutCancel(ctx), key, lookUp)
	}
	ctx, cancel := context.WithDeadline(ctx, lookUp.started.Add(imageTimeout))
	defer cancel()
	sleep.Until(ctx, lookUp.done)
	// An answer wins even if the deadline has passed too.
	select {
	case <-lookUp.done:
		return lookUp.answer
	default:
		return engine.Answer{Err: "the registry has not answered yet; a container that has a command needs no look-up"}
	}
}

func (e *environment) askRegistry(ctx context.Context, key pod.ImageKey, lookUp *imageLookUp) {
	found, err := e.images.Lookup(ctx, key)
	lookUp.answer.Image = found
	if err != nil {
		lookUp.answer = engine.Answer{Err: err.Error(), Permanent: image.Permanent(err)}
	}
	close(lookUp.done)
	time.AfterFunc(imageAnswerLife, func() { e.lookUps.Delete(key) })
}
