package cleanup

import (
	"context"
	"math"

	"oarlock.dev/oarlock/controller/internal/cleanup/ttl"
	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/sleep"
)

// maxConnections is how many connections all replicas together archive through, unless there are more shards than that.
// PostgreSQL takes 100 unless it is told otherwise, and Argo Server needs some of them.
const maxConnections = 32

// connections is a ttl.Archive that keeps a replica to its shards' part of maxConnections.
type connections struct {
	archive  ttl.Archive
	perShard int
	// free has an element for each use of the archive that may begin.
	free chan struct{}
}

func newConnections(archive ttl.Archive, shards int) connections {
	// The elements take no memory, and a send must never block.
	return connections{archive: archive, perShard: max(maxConnections/shards, 1), free: make(chan struct{}, math.MaxInt32)}
}

// addShard adds one shard's part until ctx ends.
func (c connections) addShard(ctx context.Context) {
	for range c.perShard {
		c.free <- struct{}{}
		context.AfterFunc(ctx, func() { <-c.free })
	}
}

func (c connections) use(ctx context.Context, do func() error) error {
	// To wait for a connection is not to hang.
	waited := watchdog.Request(ctx)
	got := sleep.Until(ctx, c.free)
	waited()
	if !got {
		return ctx.Err()
	}
	defer func() { c.free <- struct{}{} }()
	return do()
}

func (c connections) Ready(ctx context.Context) error {
	return c.use(ctx, func() error { return c.archive.Ready(ctx) })
}

func (c connections) Put(ctx context.Context, wf *store.Object) error {
	return c.use(ctx, func() error { return c.archive.Put(ctx, wf) })
}
