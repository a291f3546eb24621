package host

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
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
)

// maxUnread bounds the changes that are held back while a long list is read.
const maxUnread = 20_000

// followFinished tells the collector of every finished workflow, and then of every change.
// An informer would hold them all in memory for its list.
func (h *Host) followFinished(ctx context.Context, group *sync.WaitGroup, collector *ttl.Controller, queue, sweeps *queue) error {
	const finished = api.LabelCompleted + "=true"
	// The watch comes first, as the API server may forget where a long list began.
	events, err := h.watchFromNow(ctx, group, h.selector(finished))
	if err != nil {
		return err
	}
	counts := census{api.Succeeded: {}, api.Failed: {}, api.Error: {}}
	take := func(wf *store.Object, whole bool, why urgency) {
		if api.Marked(&wf.ObjectMeta, api.LabelCleanUpHung) {
			queue.add(collector.Left(wf), backlog)
			return
		}
		queue.add(collector.Seen(wf, whole), why)
		sweeps.add(toSweep(wf), why)
	}
	list := func(part string, whole bool) (store.Version, error) {
		return h.kube.EachWorkflow(ctx, h.namespace, h.selector(finished, part), whole, func(wf *store.Object) {
			counts.add(wf, 1)
			take(wf, whole, backlog)
		})
	}
	oursAt, err := list(api.LabelShard, h.listWhole.Load())
	if err != nil {
		return err
	}
	// Those with no shard were not finished by Oarlock, so their metadata does not tell their TTL.
	othersAt, err := list("!"+api.LabelShard, true)
	if err != nil {
		return err
	}
	defer metrics.RegisterCollector(counts.report)()

	for event := range events {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		wf, listedAt := event.Object.(*store.Object), oursAt
		if _, ours := wf.Labels[api.LabelShard]; !ours {
			listedAt = othersAt
		}
		if store.VersionOf(wf.ResourceVersion) <= listedAt {
			continue
		}
		if event.Type == watch.Deleted {
			counts.add(wf, -1)
			queue.add(collector.Left(wf), backlog)
			continue
		}
		if event.Type == watch.Added {
			counts.add(wf, 1)
		}
		take(wf, false, news)
	}
	return errors.New("the watch has ended")
}

func toSweep(wf *store.Object) []store.Key {
	if !artifactgc.Concerns(wf) {
		return nil
	}
	return []store.Key{wf.Key()}
}

func (h *Host) watchFromNow(ctx context.Context, group *sync.WaitGroup, labels string) (<-chan watch.Event, error) {
	now, err := h.kube.CurrentVersion(ctx, store.Workflows, h.namespace)
	if err != nil {
		return nil, err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, now, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = labels
			return h.kube.WatchMetadata(ctx, store.Workflows, h.namespace, options)
		},
	})
	if err != nil {
		return nil, err
	}
	events := make(chan watch.Event, maxUnread)
	group.Go(func() {
		defer close(events)
		for event := range watcher.ResultChan() {
			select {
			case events <- event:
			case <-ctx.Done():
			}
		}
	})
	return events, nil
}

// census counts the finished workflows of each phase.
type census map[api.Phase]*atomic.Int64

func (c census) add(wf *store.Object, n int64) {
	if count := c[api.Phase(wf.Labels[api.LabelPhase])]; count != nil {
		count.Add(n)
	}
}

func (c census) report(r metrics.Reading) {
	for phase, count := range c {
		r.Add(metrics.Workflows, float64(count.Load()), string(phase))
	}
}
