package cleanup

import (
	"context"
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/cleanup/ttl"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/replica/supervisor"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/shard"
)

// Run applies the retentionPolicy until ctx ends, and makes no request while there is none.
//
// Every replica puts the same workflows in the same order, and deletes one only once it has seen as many newer ones as
// the policy keeps. So together they delete no more than one replica would, and they need not talk to each other.
func (l *Loop) Run(ctx context.Context, s supervisor.Supervisor) {
	l.repeat(ctx, func(cfg *config.Config) any { return cfg.Retention }, func(ctx context.Context, p *policy) {
		if p.latest.Load().Retention == nil {
			<-ctx.Done()
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		f := l.newFollower(selection{l.source.Selector(completed), store.MetadataOnly})
		var group sync.WaitGroup
		if f.watch(ctx, &group) {
			c := l.newRetention(ctx, p, s)
			l.retention.Store(c)
			c.run(ctx, cancel, f, s)
			l.retention.Store(nil)
		}
		group.Wait()
	})
}

// newRetention returns controllers that count every workflow, and delete only in the replica's own shards.
func (l *Loop) newRetention(ctx context.Context, p *policy, s supervisor.Supervisor) *controllers {
	c := l.newControllers(ttl.Options{Retention: p.latest.Load().Retention}, s)
	c.owned = func(key store.Key) bool { return l.termOf(key) != nil }
	c.ttlQueue.Open(func(key store.Key) time.Time {
		term := l.termOf(key)
		// Nothing may be deleted under a policy that has been replaced, so this does not wait for ctx to end.
		if term == nil || ctx.Err() != nil || !p.holdsIn(l.Settings.Config()) {
			return time.Time{}
		}
		next, _ := s.Run(*term, supervisor.TTL, key, c.ttl.Reconcile)
		return next
	})
	return c
}

// termOf returns the context of the replica's term of a workflow's shard, or nil. It goes by the UID, since not every workflow has a label.
func (l *Loop) termOf(key store.Key) *context.Context {
	return l.terms[shard.Of(string(key.UID), l.Shards)].Load()
}

// joinRetention lets the retentionPolicy delete a shard's workflows, under the term's context, until leave is called.
func (l *Loop) joinRetention(term context.Context, number int) (leave func()) {
	l.terms[number].Store(&term)
	// The last owner may have left some undone.
	if c := l.retention.Load(); c != nil {
		c.wake(c.ttl.Recount(), queue.Low)
	}
	return func() { l.terms[number].CompareAndSwap(&term, nil) }
}
