package contract

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/internal/etcdtest"
	"oarlock.dev/oarlock/internal/link"
	"oarlock.dev/oarlock/test/simulation/internal/etcdmodel"
)

// An etcdServer is the model or the real one.
type etcdServer struct {
	*clientv3.Client
	wipe func()
}

func etcdServers(t *testing.T) (model, actual etcdServer) {
	state, via := etcdmodel.NewServer(), &link.Direct{}
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			via.Do(state.Expire)
		}
	}()
	server := etcdtest.Start(t)
	return etcdServer{state.Client("test", via), func() { via.Do(state.Wipe) }},
		etcdServer{server.Client(), func() { server.Stop(); server.StartEmpty() }}
}

// A space is the keys a and b under one prefix, and a lease. Revisions are shown from its beginning.
type space struct {
	*clientv3.Client
	ctx          context.Context
	prefix, a, b string
	lease        clientv3.LeaseID
	base         int64
}

func (s *space) show(kvs ...*mvccpb.KeyValue) string {
	var shown []string
	for _, kv := range kvs {
		text := fmt.Sprintf("%s=%s@%d-%d/%d", kv.Key[len(s.prefix):], kv.Value, max(0, kv.CreateRevision-s.base), kv.ModRevision-s.base, kv.Version)
		if kv.Lease != 0 {
			text += "*"
		}
		shown = append(shown, text)
	}
	return "[" + strings.Join(shown, " ") + "]"
}

func (s *space) txn(condition clientv3.Cmp, then ...clientv3.Op) (string, error) {
	reply, err := s.Txn(s.ctx).If(condition).Then(then...).Else(clientv3.OpGet(s.a)).Commit()
	switch {
	case err != nil:
		return "", err
	case reply.Succeeded:
		return fmt.Sprint("done at ", reply.Header.Revision-s.base), nil
	}
	return "found " + s.show(reply.Responses[0].GetResponseRange().Kvs...), nil
}

func done[T any](_ T, err error) (string, error) { return "ok", err }

var etcdOperations = map[string]func(*space) (string, error){
	"put a":        func(s *space) (string, error) { return done(s.Put(s.ctx, s.a, "1")) },
	"put b leased": func(s *space) (string, error) { return done(s.Put(s.ctx, s.b, "2", clientv3.WithLease(s.lease))) },
	"delete a":     func(s *space) (string, error) { return done(s.Delete(s.ctx, s.a)) },
	"delete all":   func(s *space) (string, error) { return done(s.Delete(s.ctx, s.prefix, clientv3.WithPrefix())) },
	"renew":        func(s *space) (string, error) { return done(s.KeepAliveOnce(s.ctx, s.lease)) },
	"revoke":       func(s *space) (string, error) { return done(s.Revoke(s.ctx, s.lease)) },
	"get first": func(s *space) (string, error) {
		reply := must(s.Get(s.ctx, s.prefix, clientv3.WithPrefix(), clientv3.WithLimit(1)))
		return fmt.Sprint(s.show(reply.Kvs...), " of ", reply.Count, " ", reply.More), nil
	},
	"claim a": func(s *space) (string, error) {
		return s.txn(clientv3.Compare(clientv3.CreateRevision(s.a), "=", 0), clientv3.OpPut(s.a, "mine", clientv3.WithLease(s.lease)))
	},
	"release a": func(s *space) (string, error) {
		return s.txn(clientv3.Compare(clientv3.Value(s.a), "=", "mine"), clientv3.OpDelete(s.a))
	},
	"put b unless a is mine": func(s *space) (string, error) {
		return s.txn(clientv3.Compare(clientv3.Value(s.a), "!=", "mine"), clientv3.OpPut(s.b, "3"))
	},
	"put both if a is young": func(s *space) (string, error) {
		return s.txn(clientv3.Compare(clientv3.Version(s.a), "<", 2), clientv3.OpPut(s.b, "4"), clientv3.OpPut(s.a, "4"))
	},
	"put a if all are old": func(s *space) (string, error) {
		return s.txn(clientv3.Compare(clientv3.ModRevision(s.prefix), "<", s.base+3).WithPrefix(), clientv3.OpPut(s.a, "5"))
	},
	"put a twice": func(s *space) (string, error) {
		return s.txn(clientv3.Compare(clientv3.Version(s.a), ">", 0), clientv3.OpPut(s.a, "6"), clientv3.OpPut(s.a, "7"))
	},
	"put a, and b if a was there": func(s *space) (string, error) {
		inner := clientv3.OpTxn([]clientv3.Cmp{clientv3.Compare(clientv3.Version(s.a), ">", 0)}, []clientv3.Op{clientv3.OpPut(s.b, "8")}, nil)
		return s.txn(clientv3.Compare(clientv3.Version(s.a), ">", -1), clientv3.OpPut(s.a, "8"), inner)
	},
}

// play shows each key as NAME=VALUE@CREATED-MODIFIED/VERSION, with a star if it has a lease.
func (e etcdServer) play(t *testing.T, script []string) (lines []string) {
	prefix := fmt.Sprint("/", subjects.Add(1), "/")
	s := &space{Client: e.Client, ctx: t.Context(), prefix: prefix, a: prefix + "a", b: prefix + "b"}
	s.lease, s.base = must(s.Grant(s.ctx, 3600)).ID, must(s.Get(s.ctx, prefix)).Header.Revision
	for _, name := range script {
		outcome, err := etcdOperations[name](s)
		if err != nil {
			outcome = strings.TrimPrefix(err.Error(), "etcdserver: ")
		}
		lines = append(lines, fmt.Sprintf("%s: %s, %s", name, outcome, s.show(must(s.Get(s.ctx, prefix, clientv3.WithPrefix())).Kvs...)))
	}

	last := must(s.Put(s.ctx, prefix+"last", "")).Header.Revision
	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	var events []string
	for batches := s.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(s.base+1)); ; {
		for _, event := range next(t, batches).Events {
			if event.Kv.ModRevision == last {
				return append(lines, "watch: "+strings.Join(events, ", "))
			}
			events = append(events, event.Type.String()+" "+s.show(event.Kv))
		}
	}
}

func TestEtcd(t *testing.T) {
	t.Parallel()
	model, actual := etcdServers(t)
	checkBoth(t, model.play, actual.play, map[string]string{
		"a claim stands until it is released": `
			claim a: done at 1, [a=mine@1-1/1*]
			claim a: found [a=mine@1-1/1*], [a=mine@1-1/1*]
			release a: done at 2, []
			release a: found [], []
			watch: PUT [a=mine@1-1/1*], DELETE [a=@0-2/0]`,
		"a lease's keys go together, and none comes after": `
			claim a: done at 1, [a=mine@1-1/1*]
			put b leased: ok, [a=mine@1-1/1* b=2@2-2/1*]
			revoke: ok, []
			renew: requested lease not found, []
			claim a: requested lease not found, []
			watch: PUT [a=mine@1-1/1*], PUT [b=2@2-2/1*], DELETE [a=@0-3/0], DELETE [b=@0-3/0]`,
		"a missing key has no value, and version zero": `
			put b unless a is mine: found [], []
			put both if a is young: done at 1, [a=4@1-1/1 b=4@1-1/1]
			watch: PUT [b=4@1-1/1], PUT [a=4@1-1/1]`,
	}, slices.Sorted(maps.Keys(etcdOperations)))
}

func TestEtcdForgets(t *testing.T) {
	t.Parallel()
	model, actual := etcdServers(t)
	for name, e := range map[string]etcdServer{"model": model, "real": actual} {
		t.Run(name, func(t *testing.T) {
			ctx, granted := t.Context(), time.Now()
			lasting := must(e.Grant(ctx, 3600))
			put := must(e.Put(ctx, "key", "")).Header.Revision
			changes := e.Watch(ctx, "key", clientv3.WithRev(put+1), clientv3.WithFilterPut())
			must(e.Put(ctx, "key", "", clientv3.WithLease(must(e.Grant(ctx, 3)).ID)))
			expiry := next(t, changes).Events[0]
			if lasted := time.Since(granted); expiry.Type != mvccpb.DELETE || lasted < 3*time.Second {
				t.Errorf("a lease of 3 s ended with %v after %s", expiry, lasted)
			}

			must(e.Compact(ctx, expiry.Kv.ModRevision))
			if batch := next(t, e.Watch(ctx, "key", clientv3.WithRev(put))); !errors.Is(batch.Err(), rpctypes.ErrCompacted) {
				t.Errorf("a watch from before a compaction got %v", batch)
			}

			e.wipe()
			if revision := must(e.Get(ctx, "key")).Header.Revision; revision != 1 {
				t.Errorf("after a wipe the revision is %d", revision)
			}
			if _, err := e.KeepAliveOnce(ctx, lasting.ID); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
				t.Errorf("after a wipe a renewal got %v", err)
			}
		})
	}
}
