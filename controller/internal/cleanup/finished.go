package cleanup

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/cleanup/artifactgc"
	"oarlock.dev/oarlock/controller/internal/cleanup/ttl"
	"oarlock.dev/oarlock/controller/internal/migrate/marks"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// completed selects the workflows that have finished.
	completed = api.LabelCompleted + "=true"
	// maxBuffered bounds the watch events that are held back while a long list is read.
	maxBuffered = 20_000
)

// A follower tells the two controllers of finished workflows. It is not an informer, which would hold its whole list in memory.
type follower struct {
	source                  informer.Source
	ttl                     *ttl.Controller
	ttlQueue, artifactQueue *queue.Queue
}

// follow passes on every finished workflow, and then every change, until ctx ends or the watch fails.
// Unless listWhole is set, it lists only the metadata of those that Oarlock finished.
func (f follower) follow(ctx context.Context, group *sync.WaitGroup, listWhole bool) error {
	// The watch starts first, since the API server may have forgotten where a long list began by the time that it ends.
	changes, err := f.watchFromNow(ctx, group)
	if err != nil {
		return err
	}
	counts := phaseCounts{api.Succeeded: {}, api.Failed: {}, api.Error: {}}
	list := func(requirement string, whole bool) (store.Version, error) {
		labels := f.source.Selector(completed, requirement)
		return f.source.Kube.EachWorkflow(ctx, f.source.Namespace, labels, whole, func(wf *store.Object) {
			if !marks.ArgoSees(f.source.Sides, &wf.ObjectMeta) {
				counts.add(wf, 1)
				f.enqueue(wf, whole, queue.Low)
			}
		})
	}
	oursAt, err := list(api.LabelShard, listWhole)
	if err != nil {
		return err
	}
	// A workflow with no shard label was not finished by Oarlock, so its metadata does not tell its TTL.
	othersAt, err := list("!"+api.LabelShard, store.Whole)
	if err != nil {
		return err
	}
	stopGauges := metrics.RegisterCollector(counts.collectGauges)
	defer stopGauges()

	for change := range changes {
		if change.Type == watch.Error {
			return apierrors.FromObject(change.Object)
		}
		wf, listedAt := change.Object.(*store.Object), oursAt
		if _, ours := wf.Labels[api.LabelShard]; !ours {
			listedAt = othersAt
		}
		switch {
		case store.VersionOf(wf.ResourceVersion) <= listedAt:
			// The list has told of this change already.
		case marks.ArgoSees(f.source.Sides, &wf.ObjectMeta):
		case change.Type == watch.Deleted:
			counts.add(wf, -1)
			f.ttlQueue.Add(f.ttl.Left(wf), queue.Low)
		case change.Type == watch.Added:
			counts.add(wf, 1)
			fallthrough
		default:
			f.enqueue(wf, store.MetadataOnly, queue.High)
		}
	}
	return errors.New("the watch has ended")
}

// enqueue queues a workflow for each controller that has something to do about it. One whose clean-up has hung is left alone.
func (f follower) enqueue(wf *store.Object, whole bool, priority queue.Priority) {
	if api.Marked(&wf.ObjectMeta, api.LabelCleanUpHung) {
		f.ttlQueue.Add(f.ttl.Left(wf), queue.Low)
		return
	}
	f.ttlQueue.Add(f.ttl.Seen(wf, whole), priority)
	if artifactgc.NeedsReconcile(wf) {
		f.artifactQueue.Add([]store.Key{wf.Key()}, priority)
	}
}

// watchFromNow returns the changes to the metadata of finished workflows. The channel closes when the watch ends.
func (f follower) watchFromNow(ctx context.Context, group *sync.WaitGroup) (<-chan watch.Event, error) {
	now, err := f.source.Kube.CurrentVersion(ctx, store.Workflows, f.source.Namespace)
	if err != nil {
		return nil, err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, now, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = f.source.Selector(completed)
			return f.source.Kube.WatchMetadata(ctx, store.Workflows, f.source.Namespace, options)
		},
	})
	if err != nil {
		return nil, err
	}
	changes := make(chan watch.Event, maxBuffered)
	group.Go(func() {
		defer close(changes)
		for change := range watcher.ResultChan() {
			select {
			case changes <- change:
			case <-ctx.Done():
			}
		}
	})
	return changes, nil
}

// phaseCounts counts the finished workflows of each phase.
type phaseCounts map[api.Phase]*atomic.Int64

func (c phaseCounts) add(wf *store.Object, n int64) {
	if count := c[api.Phase(wf.Labels[api.LabelPhase])]; count != nil {
		count.Add(n)
	}
}

func (c phaseCounts) collectGauges(reading metrics.Reading) {
	for phase, count := range c {
		reading.Add(metrics.Workflows, float64(count.Load()), string(phase))
	}
}
