//go:build linux

package chaos

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/test/chaos/internal/linearizability"
)

// readEvery is how closely a recorder tells the time of a revision.
const readEvery = 100 * time.Millisecond

// A recorder sees every change to an etcd, through its members' deaths, and can tell when each was made.
// A watch through the API server would not do: it loses versions when that restarts.
type recorder struct {
	bed    *bed
	client *clientv3.Client
	clock  linearizability.Clock
	stop   func()
	// seen is the revision of the last change that was handled.
	seen atomic.Int64
}

// start hands each change to handle, one at a time. It takes over the client.
func (r *recorder) start(b *bed, client *clientv3.Client, handle func(*clientv3.Event)) {
	r.bed, r.client = b, client
	r.seen.Store(1) // That of an empty store.
	ctx, cancel := context.WithCancel(b.ctx)
	var loops sync.WaitGroup
	repeat := func(work func()) {
		loops.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(readEvery) {
				work()
			}
		})
	}
	repeat(func() { r.follow(ctx, handle) })
	repeat(func() {
		asked := now()
		if revision, err := r.revision(ctx); err == nil {
			r.clock.Read(revision, linearizability.Span{From: asked, To: now()})
		}
	})
	r.stop = sync.OnceFunc(func() {
		cancel()
		loops.Wait()
		client.Close()
		r.clock.Read(r.seen.Load(), linearizability.Span{From: now(), To: now()})
	})
	b.t.Cleanup(r.stop)
}

// follow watches until the watch breaks, as it does on a member that has lost its leader.
func (r *recorder) follow(ctx context.Context, handle func(*clientv3.Event)) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	for batch := range r.client.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(r.seen.Load()+1)) {
		if errors.Is(batch.Err(), rpctypes.ErrCompacted) {
			r.bed.failf("a recorder fell behind: %w", batch.Err())
		}
		for _, event := range batch.Events {
			handle(event)
		}
		if n := len(batch.Events); n > 0 {
			r.seen.Store(batch.Events[n-1].Kv.ModRevision)
		}
	}
}

func (r *recorder) revision(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := r.client.Get(ctx, "/")
	if err != nil {
		return 0, err
	}
	return reply.Header.Revision, nil
}

// catchUp waits until all that has happened so far is recorded.
func (r *recorder) catchUp() error {
	var revision int64
	return r.bed.await("a recorder to catch up", func() bool {
		if revision == 0 {
			revision, _ = r.revision(r.bed.ctx) // After an error it is asked for again.
		}
		return revision > 0 && r.seen.Load() >= revision
	})
}

// finish catches up and stops.
func (r *recorder) finish() error {
	defer r.stop()
	return r.catchUp()
}
