package host

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/shard"
)

func TestEachShardGetsItsNewWorkflowsWhoeverSelectsThem(t *testing.T) {
	const shards, batch = 4, 12
	for _, sharded := range []bool{false, true} {
		t.Run(fmt.Sprint("by the API server: ", sharded), func(t *testing.T) {
			b := newRig(t)
			var unselected atomic.Int32
			b.intercept = func(r *http.Request) error {
				if q := r.URL.Query(); strings.Contains(q.Get("labelSelector"), api.LabelHeld) && !q.Has("shardSelector") {
					unselected.Add(1)
				}
				return nil
			}
			h := b.start(func(o *Options) { o.Shards, o.ShardedWatches = shards, sharded })
			// Each shard begins after some of its workflows were created, and before others are.
			var names []string
			for number := range shards + 1 {
				for range batch / shards {
					names = append(names, fmt.Sprint("w-", len(names)))
					b.create("Workflow", names[len(names)-1], "", `"spec": {`+instantSpec+"}")
				}
				for _, name := range names {
					if wf := b.get(store.Workflows, name); shard.Of(string(wf.UID), shards) < number {
						b.awaitPhase(name, api.Succeeded)
					} else if wf.Labels[api.LabelShard] != "" {
						t.Fatalf("%s was run before its shard had an owner", name)
					}
				}
				if number < shards {
					b.work(h, number)
				}
			}
			if sharded != (unselected.Load() == 0) {
				t.Errorf("%d requests were for the new workflows of all shards", unselected.Load())
			}
		})
	}
}

func TestTheAPIServerPutsEachWorkflowInTheShardThatWeDo(t *testing.T) {
	const shards, workflows = 4, 16
	b := newRig(t)
	if !b.kube.ServesShards(t.Context(), b.namespace) {
		t.Fatal("the API server is taken not to select shards")
	}
	for i := range workflows {
		b.create("Workflow", fmt.Sprint("w-", i), `, "labels": {"`+api.LabelInstanceID+`": "nobody"}`, `"spec": {}`)
	}
	var listed int
	for number := range shards {
		list, err := b.kube.List(t.Context(), store.Workflows, b.namespace, metav1.ListOptions{ShardSelector: store.ShardSelector(number, shards)})
		b.check(err)
		for _, wf := range list.Items {
			if listed++; shard.Of(string(wf.UID), shards) != number {
				t.Errorf("%s is listed for shard %d", wf.UID, number)
			}
		}
	}
	if listed != workflows {
		t.Errorf("%d were listed", listed)
	}
}
