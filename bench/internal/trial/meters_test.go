package trial

import (
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestEtcdWritesAreCountedByTransaction(t *testing.T) {
	var events []*clientv3.Event
	for revision, keys := range [][]string{{"theirs", "turn"}, {"ours", "turn"}, {"turn", "theirs"}, {"owner"}, {"ours"}} {
		for _, key := range keys {
			events = append(events, &clientv3.Event{Kv: &mvccpb.KeyValue{Key: []byte(key), ModRevision: int64(revision)}})
		}
	}
	var got etcdWrites
	got.count(events, func(key string) bool { return key == "theirs" })
	if got != (etcdWrites{locking: 2, other: 3}) {
		t.Errorf("got %+v", got)
	}
}
