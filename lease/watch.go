package lease

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// rewatchAfter keeps a watch that fails at once from spinning.
const rewatchAfter = 100 * time.Millisecond

var errDeleted = errors.New("the member key was deleted from etcd")

// Watch calls observe with the present view, and again after each change,
// until the session ends. Every view has this session among its members.
func (s *Session) Watch(observe func(View)) {
	for {
		s.follow(observe)
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(rewatchAfter):
		}
	}
}

// follow reads, then watches until the watch breaks, as it does on compaction.
// It reports no error: if etcd stays out of reach, the session ends and says so.
func (s *Session) follow(observe func(View)) {
	readCtx, cancel := context.WithTimeout(s.ctx, callTimeout)
	defer cancel()
	read, err := s.client.Get(readCtx, string(s.keys), clientv3.WithPrefix())
	if err != nil {
		return
	}
	stored := make(map[string]*mvccpb.KeyValue, len(read.Kvs))
	for _, kv := range read.Kvs {
		stored[string(kv.Key)] = kv
	}
	show := func(revision int64) {
		if stored[s.keys.member(s.id)] == nil {
			s.end(errDeleted)
			return
		}
		observe(s.keys.view(revision, stored))
	}
	show(read.Header.Revision)

	// Without WithRequireLeader, a watch on a partitioned etcd member stays open and silent.
	ctx, stop := context.WithCancel(clientv3.WithRequireLeader(s.ctx))
	defer stop()
	for batch := range s.client.Watch(ctx, string(s.keys), clientv3.WithPrefix(), clientv3.WithRev(read.Header.Revision+1)) {
		if batch.Err() != nil {
			return
		}
		for _, event := range batch.Events {
			if event.Type == clientv3.EventTypeDelete {
				delete(stored, string(event.Kv.Key))
			} else {
				stored[string(event.Kv.Key)] = event.Kv
			}
		}
		if n := len(batch.Events); n > 0 {
			show(batch.Events[n-1].Kv.ModRevision)
		}
	}
}
