package host

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/shard"
)

// createFinished makes a workflow that ended long ago. With no shard, it has none of Oarlock's marks.
func (b *rig) createFinished(name, shard string, phase api.Phase, ttl *int32) *store.Object {
	b.Helper()
	ended := time.Unix(1e9, 0).UTC()
	marks := fmt.Sprintf(`, "labels": {%q: "true", %q: %q`, api.LabelCompleted, api.LabelPhase, phase)
	if shard != "" {
		ending := api.Ending{At: ended, Generation: 1, TTL: ttl}
		marks += fmt.Sprintf(`, %q: %q}, "annotations": {%q: %q`, api.LabelShard, shard, api.AnnotationFinished, ending)
	}
	spec := instantSpec
	if ttl != nil {
		spec += fmt.Sprintf(`, "ttlStrategy": {"secondsAfterCompletion": %d}`, *ttl)
	}
	wf, err := b.kube.CreateWorkflow(b.Context(), b.namespace, fmt.Appendf(nil,
		`{"apiVersion": %q, "kind": "Workflow", "metadata": {"name": %q %s}}, "spec": {%s}, "status": {"phase": %q, "finishedAt": %q}}`,
		api.APIVersion, name, marks, spec, phase, ended.Format(time.RFC3339)))
	b.check(err)
	return wf
}

// awaitOnly waits until the namespace has just these workflows.
func (b *rig) awaitOnly(names ...string) {
	b.Helper()
	b.await(fmt.Sprint("only ", names, " to be left"), func() bool {
		list, err := b.kube.ListMetadata(b.Context(), store.Workflows, b.namespace, metav1.ListOptions{})
		b.check(err)
		for _, name := range names {
			if !slices.ContainsFunc(list.Items, func(wf *store.Object) bool { return wf.Name == name }) {
				b.Fatalf("%s was deleted", name)
			}
		}
		return len(list.Items) == len(names)
	})
}

// recordCleanUp returns a function that takes the requests since its last call that only clean-up makes, in alphabetical order.
func (b *rig) recordCleanUp() (take func() []string) {
	var mu sync.Mutex
	var requests []string
	b.intercept = func(r *http.Request) error {
		mu.Lock()
		defer mu.Unlock()
		selector, _ := strings.CutSuffix(r.URL.Query().Get("labelSelector"), ","+store.OfInstance(""))
		finished := path.Base(r.URL.Path) == "workflows" && strings.Contains(selector, api.LabelCompleted+"=true")
		switch {
		case path.Base(path.Dir(r.URL.Path)) == "workflows":
			requests = append(requests, r.Method+" "+path.Base(r.URL.Path))
		case !finished:
		case r.URL.Query().Has("watch"):
			requests = append(requests, "WATCH "+selector)
		case strings.Contains(r.Header.Get("Accept"), "Metadata"):
			requests = append(requests, "LIST the metadata of "+selector)
		default:
			requests = append(requests, "LIST "+selector)
		}
		return nil
	}
	return func() (taken []string) {
		mu.Lock()
		defer mu.Unlock()
		taken, requests = requests, nil
		slices.Sort(taken)
		return taken
	}
}

func TestAShardCleansUpOnlyItsOwn(t *testing.T) {
	b := newRig(t)
	take := b.recordCleanUp()
	for name, shard := range map[string]string{"in-0": "0", "in-1": "1", "in-2": "2", "resharded": "7", "argos": ""} {
		b.createFinished(name, shard, api.Succeeded, new(int32))
	}
	b.createFinished("kept", "1", api.Succeeded, nil)
	h := b.start(func(o *Options) { o.Shards = 4 })

	b.work(h, 1)
	b.awaitOnly("argos", "in-0", "in-2", "kept", "resharded")
	b.createFinished("later", "1", api.Failed, new(int32))
	b.awaitOnly("argos", "in-0", "in-2", "kept", "resharded")
	want := []string{"DELETE in-1", "DELETE later", "LIST the metadata of " + api.LabelCompleted + "=true," + store.InShard(1)}
	if got := take(); !slices.Equal(got, want) {
		t.Errorf("the requests were %q, want %q", got, want)
	}

	b.work(h, 0)
	b.awaitOnly("in-2", "kept")
	b.createFinished("restored", "", api.Failed, new(int32))
	b.awaitOnly("in-2", "kept")
}

func TestRetentionCountsAllShardsAndDeletesInItsOwn(t *testing.T) {
	const shards, keep = 2, 2
	b := newRig(t)
	b.createConfigMap(b.namespace, "settings", map[string]string{"retentionPolicy": fmt.Sprintf("{completed: %d}", keep)})
	take := b.recordCleanUp()
	// The names are in the order of creation. A workflow's shard cannot be chosen, so those in another are deleted again.
	count := 0
	createIn := func(number int, phase api.Phase) *store.Object {
		for {
			count++
			wf := b.createFinished(fmt.Sprintf("w%03d", count), fmt.Sprint(number), phase, nil)
			if shard.Of(string(wf.UID), shards) == number {
				return wf
			}
			// The replica may have been quicker.
			if err := b.kube.DeleteWorkflow(t.Context(), wf.Key(), wf.ResourceVersion, ""); !apierrors.IsNotFound(err) {
				b.check(err)
			}
		}
	}
	var all []*store.Object
	for _, number := range []int{0, 1, 0, 0, 1, 0, 1} {
		all = append(all, createIn(number, api.Succeeded))
	}
	h := b.start(func(o *Options) { o.Shards = shards })
	b.work(h, 1)
	b.awaitOnly(all[0].Name, all[2].Name, all[3].Name, all[5].Name, all[6].Name)

	// A user deletes the two that were kept. The replica has seen that once it has deleted a later one, of a phase that is not kept.
	for _, wf := range all[5:] {
		b.check(b.kube.DeleteWorkflow(t.Context(), wf.Key(), wf.ResourceVersion, ""))
	}
	createIn(1, api.Failed)
	b.awaitOnly(all[0].Name, all[2].Name, all[3].Name)
	take()
	b.work(h, 0)
	b.awaitOnly(all[2].Name, all[3].Name)
	// Those two might only be next in line. They are not, if a later deletion has passed them.
	createIn(0, api.Failed)
	b.awaitOnly(all[2].Name, all[3].Name)
	if got := take(); slices.Contains(got, "LIST the metadata of "+api.LabelCompleted+"=true") {
		t.Errorf("a hand-over listed every finished workflow: %q", got)
	}
}
