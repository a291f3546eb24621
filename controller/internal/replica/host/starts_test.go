package host

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
)

func TestANewOwnerFirstSeesToWhatAClientAskedForMeanwhile(t *testing.T) {
	const workflows = 6
	b := newRig(t)
	var mu sync.Mutex
	var written []string
	b.intercept = func(r *http.Request) error {
		mu.Lock()
		defer mu.Unlock()
		if r.Method == http.MethodPut {
			written = append(written, path.Base(r.URL.Path))
		}
		return nil
	}
	h := b.start(func(*Options) {})
	abort := b.work(h, 0)
	const last, suspended = "z", `"spec": {"entrypoint": "main", "templates": [{"name": "main", "suspend": {}}]}`
	b.create("Workflow", last, "", suspended)
	b.awaitPhase(last, api.Running)
	abort()

	// These come first in the shard's list, and each needs a commit.
	for i := range workflows - 1 {
		b.create("Workflow", fmt.Sprint("w-", i), `, "labels": {"`+api.LabelShard+`": "0"}`, suspended)
	}
	b.check(b.admin.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath("/apis", api.APIVersion, "namespaces", b.namespace, "workflows", last).
		Body([]byte(`{"spec": {"shutdown": "Terminate"}}`)).Do(t.Context()).Error())
	mu.Lock()
	written = nil
	mu.Unlock()

	b.work(h, 0)
	b.await("every workflow to be written", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(slices.Compact(slices.Sorted(slices.Values(written)))) == workflows
	})
	mu.Lock()
	defer mu.Unlock()
	if written[0] != last {
		t.Errorf("the order was %v", written)
	}
}

func TestAShardWaitsForOthersToStartButNotForLong(t *testing.T) {
	for other, want := range map[time.Duration]time.Duration{0: 0, time.Second: time.Second, time.Hour: maxStartWait} {
		synctest.Test(t, func(t *testing.T) {
			var starts shardStarts
			endOwn, none := starts.begin()
			endOther, _ := starts.begin()
			defer time.AfterFunc(other, endOther).Stop()
			endOwn()
			endOwn()
			began := time.Now()
			if awaitStarts(t.Context(), none); time.Since(began) != want {
				t.Errorf("beside a start of %s, it waited %s", other, time.Since(began))
			}
		})
	}
}
