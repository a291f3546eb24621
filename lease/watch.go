package lease

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// rewatchAfter keeps a watch that fails at once from spinning.
	rewatchAfter = 100 * time.Millisecond
	// maxReadTimeout is the longest time-out of a read. The first is short, so that a silent etcd member is left
	// soon. Each failure doubles it, since a long queue of permits may need more time to be sent.
	maxReadTimeout = 32 * time.Second
)

var errDeleted = errors.New("the member key was deleted from etcd")

// Watch calls observe with the present view, and again after each change,
// until the session ends. Every view has this session among its members.
func (s *Session) Watch(observe func(View)) {
	stored := map[string]*mvccpb.KeyValue{}
	s.stream(string(s.keys), func(b batch) {
		if b.whole {
			clear(stored)
		}
		for _, kv := range b.changed {
			stored[string(kv.Key)] = kv
			if kv.CreateRevision == 0 {
				delete(stored, string(kv.Key))
			}
		}
		if stored[s.keys.member(s.id)] == nil {
			s.end(errDeleted)
			return
		}
		observe(s.keys.view(b.revision, stored))
	})
}

// A batch brings a copy of some keys up to a revision.
type batch struct {
	revision int64
	// whole says that changed has all the keys. Otherwise a deleted key is among them, with only its name and its ModRevision.
	whole   bool
	changed []*mvccpb.KeyValue
}

// stream reads the keys under a prefix and watches them. It starts over whenever the watch breaks, as it
// does on compaction. It returns no error: if etcd stays out of reach, the session ends and says so.
func (s *Session) stream(prefix string, observe func(batch)) {
	timeout := callTimeout
	wait.UntilWithContext(s.ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		read, err := s.client.Get(ctx, prefix, clientv3.WithPrefix())
		cancel()
		timeout = min(2*timeout, maxReadTimeout)
		if err == nil {
			timeout = callTimeout
			revision := read.Header.Revision
			observe(batch{revision: revision, whole: true, changed: read.Kvs})
			s.follow(prefix, revision, observe)
		}
	}, rewatchAfter)
}

// follow passes on the changes after a revision, until the watch breaks.
func (s *Session) follow(prefix string, after int64, observe func(batch)) {
	// Without WithRequireLeader, a watch on a partitioned etcd member stays open and silent.
	ctx, stop := context.WithCancel(clientv3.WithRequireLeader(s.ctx))
	defer stop()
	for reply := range s.client.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(after+1)) {
		if reply.Err() != nil {
			return
		}
		changed := make([]*mvccpb.KeyValue, len(reply.Events))
		for i, event := range reply.Events {
			changed[i] = event.Kv
			if event.Type == clientv3.EventTypeDelete {
				changed[i] = &mvccpb.KeyValue{Key: event.Kv.Key, ModRevision: event.Kv.ModRevision}
			}
		}
		if n := len(changed); n > 0 {
			observe(batch{revision: changed[n-1].ModRevision, changed: changed})
		}
	}
}
