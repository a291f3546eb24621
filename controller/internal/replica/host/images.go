package host

import (
	"context"
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/pod/image"
)

const (
	// imagePatience is how long a pass waits for a registry, so that a slow one cannot
	// take a shard's workers or hold up a hand-over.
	imagePatience = 500 * time.Millisecond
	// imageAnswerLife is longer than an operator's longest back-off, so that a late answer is collected.
	imageAnswerLife = 6 * time.Second
)

// images runs look-ups in the background, one at a time for each image.
type images struct {
	resolver *image.Resolver
	mu       sync.Mutex
	lookUps  map[pod.ImageKey]*lookUp
}

type lookUp struct {
	started time.Time
	done    chan struct{}
	answer  engine.Answer
}

func newImages(resolver *image.Resolver) *images {
	return &images{resolver: resolver, lookUps: map[pod.ImageKey]*lookUp{}}
}

func (i *images) lookUp(ctx context.Context, key pod.ImageKey) engine.Answer {
	i.mu.Lock()
	l := i.lookUps[key]
	if l == nil {
		l = &lookUp{started: time.Now(), done: make(chan struct{})}
		i.lookUps[key] = l
		go i.resolve(context.WithoutCancel(ctx), key, l)
	}
	i.mu.Unlock()

	ctx, cancel := context.WithDeadline(ctx, l.started.Add(imagePatience))
	defer cancel()
	await(ctx, l.done)
	select {
	case <-l.done:
		return l.answer
	default:
		return engine.Answer{Err: "the registry has not answered yet; a container that has a command needs no look-up"}
	}
}

func (i *images) resolve(ctx context.Context, key pod.ImageKey, l *lookUp) {
	found, err := i.resolver.Lookup(ctx, key)
	l.answer.Image = found
	if err != nil {
		l.answer = engine.Answer{Err: err.Error(), Permanent: image.Permanent(err)}
	}
	close(l.done)
	time.AfterFunc(imageAnswerLife, func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		delete(i.lookUps, key)
	})
}
