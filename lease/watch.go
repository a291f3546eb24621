package lease

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// rewatchAfter keeps a watch that fails at once from spinning.
	rewatchAfter = 100 * time.Millisecond
	// maxReadTimeout is as long as a read is ever given. Each failure doubles its time, since
	// a silent member is best left soon, while a long queue of permits takes a while to send.
	maxReadTimeout = 32 * time.Second
)

var errDeleted = errors.New("the member key was deleted from etcd")

// Watch calls observe with the present view, and again after each change,
// until the session ends. Every view has this session among its members.
func (s *Session) Watch(observe func(View)) {
	stored := map[string]*mvccpb.KeyValue{}
	s.stream(string(s.keys), func(revision int64, whole bool, changed []*mvccpb.KeyValue) {
		if whole {
			clear(stored)
		}
		for _, kv := range changed {
			if stored[string(kv.Key)] = kv; kv.CreateRevision == 0 {
				delete(stored, string(kv.Key))
			}
		}
		if stored[s.keys.member(s.id)] == nil {
			s.end(errDeleted)
			return
		}
		observe(s.keys.view(revision, stored))
	})
}

// An observer is given all keys, or those that have changed. A deleted one has only its
// name and its ModRevision.
type observer func(revision int64, whole bool, changed []*mvccpb.KeyValue)

// stream reads the keys under a prefix and watches them, anew whenever the watch breaks, as it
// does on compaction. It reports no error: if etcd stays out of reach, the session ends and says so.
func (s *Session) stream(prefix string, observe observer) {
	for timeout := callTimeout; ; {
		ctx, cancel := context.WithTimeout(s.ctx, timeout)
		read, err := s.client.Get(ctx, prefix, clientv3.WithPrefix())
		cancel()
		if timeout = min(2*timeout, maxReadTimeout); err == nil {
			timeout = callTimeout
			revision := read.Header.Revision
			observe(revision, true, read.Kvs)
			s.follow(prefix, revision, observe)
		}
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(rewatchAfter):
		}
	}
}

func (s *Session) follow(prefix string, after int64, observe observer) {
	// Without WithRequireLeader, a watch on a partitioned etcd member stays open and silent.
	ctx, stop := context.WithCancel(clientv3.WithRequireLeader(s.ctx))
	defer stop()
	for batch := range s.client.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(after+1)) {
		if batch.Err() != nil {
			return
		}
		changed := make([]*mvccpb.KeyValue, len(batch.Events))
		for i, event := range batch.Events {
			if changed[i] = event.Kv; event.Type == clientv3.EventTypeDelete {
				changed[i] = &mvccpb.KeyValue{Key: event.Kv.Key, ModRevision: event.Kv.ModRevision}
			}
		}
		if n := len(changed); n > 0 {
			observe(changed[n-1].ModRevision, false, changed)
		}
	}
}
