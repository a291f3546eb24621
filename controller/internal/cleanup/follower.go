package cleanup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/migrate/marks"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/sleep"
)

// completed selects the workflows that have finished.
const completed = api.LabelCompleted + "=true"

func isCompleted(wf *store.Object) bool { return wf.Labels[api.LabelCompleted] == "true" }

// A follower tells controllers of finished workflows. An informer would hold its whole list in memory, so a follower takes
// only the watch from one, and reads the list itself, a page at a time.
//
// The watch starts first, since the API server may have forgotten where a long list began by the time that it ends.
type follower struct {
	source informer.Source
	lists  informer.ListLimit
	// selections, together, select the finished workflows that the watch sees.
	selections []selection

	mu sync.Mutex
	// round is nil from when the watch has started over until the next list begins.
	round *round
}

// A selection is what one list reads.
type selection struct {
	labels string
	whole  bool
}

// A round is one list, and the changes that follow it.
type round struct {
	to   *controllers
	stop context.CancelFunc
	// held has each workflow's last change while the list is being read, and is nil afterwards.
	held     map[store.Key]change
	listedAt store.Version
}

// A change is an event of the watch. gone says that the workflow was deleted, or no longer matches the selector.
type change struct {
	wf   *store.Object
	gone bool
}

func (c change) version() store.Version { return store.VersionOf(c.wf.ResourceVersion) }

// watch gives the follower a watch of its own, until ctx ends. It reports whether that has begun.
func (f *follower) watch(ctx context.Context, group *sync.WaitGroup, requirements ...string) bool {
	i := f.source.Metadata(store.Workflows, f.source.Selector(append(requirements, completed)...))
	i.Name = "finished workflows"
	i.List = f.source.StartNow(store.Workflows)
	i.OnList = func([]*store.Object, store.Version) { f.endRound() }
	i.OnUpdate = func(wf *store.Object) { f.changed(change{wf: wf}) }
	i.OnDelete = func(wf *store.Object) { f.changed(change{wf: wf, gone: true}) }
	return sleep.Until(ctx, i.Start(ctx, group))
}

// endRound must be called whenever the watch starts over, since it may have skipped some changes.
func (f *follower) endRound() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.round != nil {
		f.round.stop()
		f.round = nil
	}
}

// changed takes an event of the watch. It reports whether the workflow is known to have been finished before that.
func (f *follower) changed(c change) (wasFinished bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch r := f.round; {
	case r == nil:
		return false // The next list will be newer.
	case r.held != nil:
		r.held[c.wf.Key()] = c
		return false
	default:
		return f.apply(r, c)
	}
}

func (f *follower) apply(r *round, c change) (wasFinished bool) {
	switch {
	case c.version() <= r.listedAt:
		return false // The list has told of this change already.
	case c.gone || !isCompleted(c.wf) || marks.ArgoSees(f.source.Sides, &c.wf.ObjectMeta):
		return r.to.left(c.wf)
	}
	return r.to.seen(c.wf, store.MetadataOnly, queue.High)
}

// follow tells new controllers of every finished workflow, and then of every change. The watch must have begun.
// It returns when ctx ends, or when the workflows have to be listed again.
func (f *follower) follow(ctx context.Context, to *controllers) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer f.endRound()
	err := f.lists.Do(ctx, func() error { return f.list(ctx, f.beginRound(to, stop)) })
	if ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	to.listed.Store(true)
	to.awaitRelist(ctx)
	return nil
}

func (f *follower) beginRound(to *controllers, stop context.CancelFunc) *round {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.round = &round{to: to, stop: stop, held: map[store.Key]change{}}
	return f.round
}

func (f *follower) list(ctx context.Context, r *round) error {
	var first store.Version
	for _, s := range f.selections {
		at, err := f.source.Kube.EachWorkflow(ctx, f.source.Namespace, s.labels, s.whole, func(wf *store.Object) {
			if !marks.ArgoSees(f.source.Sides, &wf.ObjectMeta) {
				r.to.seen(wf, s.whole, queue.Low)
			}
		})
		if err != nil {
			return err
		}
		first = cmp.Or(first, at)
	}
	f.release(r, first)
	return nil
}

// release passes on the changes that were held during a list, in the order in which they were made.
func (f *follower) release(r *round, listedAt store.Version) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r.listedAt = listedAt
	for _, c := range slices.SortedFunc(maps.Values(r.held), func(a, b change) int { return cmp.Compare(a.version(), b.version()) }) {
		f.apply(r, c)
	}
	r.held = nil
}
