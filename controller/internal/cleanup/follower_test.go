package cleanup

import (
	"context"
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/cleanup/ttl"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/store"
)

func workflow(name string, version int, phase api.Phase) *store.Object {
	return &store.Object{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: types.UID(name), ResourceVersion: fmt.Sprint(version),
		Labels: map[string]string{api.LabelCompleted: fmt.Sprint(phase.Finished()), api.LabelPhase: string(phase)},
	}}
}

// A sharedWatch is a shard's informer, in a round whose list has begun. The test calls its handlers.
type sharedWatch struct {
	informer.Informer[*store.Object]
	*follower
	ctx context.Context
	// told has what the handlers of unfinished workflows were told.
	told []string
}

func newSharedWatch(t *testing.T) *sharedWatch {
	w := &sharedWatch{follower: &follower{}}
	w.Informer = (&Shard{follower: w.follower}).ShareWatch(informer.Informer[*store.Object]{
		OnList:   func([]*store.Object, store.Version) {},
		OnUpdate: func(wf *store.Object) { w.told = append(w.told, "seen "+wf.ResourceVersion) },
		OnDelete: func(wf *store.Object) { w.told = append(w.told, "left "+wf.ResourceVersion) },
	})
	ctx, stop := context.WithCancel(t.Context())
	w.ctx = ctx
	w.beginRound(&controllers{ttl: ttl.New(ttl.Options{}), ttlQueue: queue.NewPool("test", 1).NewQueue()}, stop)
	return w
}

func (w *sharedWatch) endList(at store.Version, listed ...*store.Object) {
	for _, wf := range listed {
		w.round.to.seen(wf, store.MetadataOnly, queue.Low)
	}
	w.release(w.round, at)
}

func (w *sharedWatch) expectCounts(t *testing.T, succeeded, failed int) {
	t.Helper()
	if got, want := w.round.to.phases.counts, [...]int{0, succeeded, failed, 0}; got != want {
		t.Errorf("the counts are %v, want %v", got, want)
	}
}

func TestASharedWatchTellsOfAnEndOnce(t *testing.T) {
	w := newSharedWatch(t)
	// The list is ahead of the watch, and has the end already.
	w.endList(2, workflow("a", 2, api.Failed))
	w.OnUpdate(workflow("a", 1, api.Running))
	w.OnUpdate(workflow("a", 2, api.Failed))
	w.OnUpdate(workflow("a", 3, api.Failed))
	w.expectCounts(t, 0, 1)
	w.OnUpdate(workflow("a", 4, api.Running))
	w.expectCounts(t, 0, 0)
	w.OnUpdate(workflow("a", 5, api.Succeeded))
	w.expectCounts(t, 1, 0)
	w.OnDelete(workflow("a", 6, api.Succeeded))
	w.OnDelete(workflow("b", 7, api.Running))
	w.expectCounts(t, 0, 0)
	if want := []string{"seen 1", "left 2", "seen 4", "left 5", "left 7"}; !slices.Equal(w.told, want) {
		t.Errorf("the reconciler was told %q, want %q", w.told, want)
	}
}

func TestChangesDuringAListAreToldAfterIt(t *testing.T) {
	w := newSharedWatch(t)
	w.OnUpdate(workflow("late", 4, api.Running))
	w.OnUpdate(workflow("retried", 6, api.Running))
	w.OnDelete(workflow("deleted", 7, api.Failed))
	w.OnUpdate(workflow("new", 8, api.Succeeded))
	w.endList(5, workflow("retried", 1, api.Failed), workflow("deleted", 2, api.Failed), workflow("late", 5, api.Succeeded))
	w.expectCounts(t, 2, 0)
}

func TestAWatchThatStartsOverEndsTheRound(t *testing.T) {
	w := newSharedWatch(t)
	w.endList(1, workflow("a", 1, api.Failed))
	// It was retried while there was no watch.
	w.OnList([]*store.Object{workflow("a", 2, api.Running)}, 2)
	w.OnUpdate(workflow("a", 3, api.Failed))
	if w.ctx.Err() == nil || !slices.Equal(w.told, []string{"left 3"}) {
		t.Errorf("the round's end: %v; the reconciler was told %q", w.ctx.Err(), w.told)
	}
}
