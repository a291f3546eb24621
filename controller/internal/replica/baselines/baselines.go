// Package baselines finds the run that a new workflow's estimatedDuration is taken from.
//
// That run, the baseline, is the newest workflow that succeeded and has the same origin: the same WorkflowTemplate,
// ClusterWorkflowTemplate or CronWorkflow. A list for each workflow that starts would make the API server walk the namespace
// every time. So the successes are watched instead, from the first time that an estimate is asked for.
//
// An estimate is optional, so nothing here returns an error, and no wait lasts more than a second.
package baselines

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/persistence/archive"
	"oarlock.dev/oarlock/controller/internal/replica/databases"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// timeout is how long a workflow's start waits for a list or a read, for the sake of an estimate.
	timeout = time.Second
	// freshFor is how long a baseline is used even if there is a newer one. It spares a burst a read for each workflow.
	freshFor = 10 * time.Second
	// archivePause is how long an archive that failed to answer is left alone.
	archivePause = time.Minute
	maxCached    = 64
)

// A Finder implements reconciler.Baselines.
type Finder struct {
	source  informer.Source
	archive *databases.Archive
	// successes has an entry for each of engine.OriginLabels.
	successes map[string]*successes
	// cache maps an origin to a cachedBaseline.
	cache *lru.Cache
	reads singleflight.Group
	// archiveFailedAt is nil until the archive first fails to answer.
	archiveFailedAt atomic.Pointer[time.Time]
}

// An origin is one template or CronWorkflow, as a label of its workflows names it.
type origin struct{ namespace, label, value string }

type cachedBaseline struct {
	*engine.Baseline
	// newest is the newest success that was known when the baseline was read, or empty.
	newest types.UID
	readAt time.Time
}

// NewFinder returns a Finder, which can answer only after Start.
func NewFinder(source informer.Source, archive *databases.Archive) *Finder {
	f := &Finder{source: source, archive: archive, successes: map[string]*successes{}, cache: lru.New(maxCached)}
	for _, label := range engine.OriginLabels {
		s := &successes{label: label, asked: make(chan struct{}), ready: make(chan struct{})}
		s.ask = sync.OnceFunc(func() { close(s.asked) })
		f.successes[label] = s
	}
	return f
}

// Start lets each watch begin in the group when it is first needed, and last until ctx ends.
func (f *Finder) Start(ctx context.Context, group *sync.WaitGroup) {
	for _, label := range engine.OriginLabels {
		s := f.successes[label]
		group.Go(func() {
			defer close(s.ready)
			if sleep.Until(ctx, s.asked) {
				limited, cancel := context.WithTimeout(ctx, timeout)
				defer cancel()
				sleep.Until(limited, s.informer(f.source).Start(ctx, group))
			}
		})
	}
}

// Find returns the baseline of a workflow that has one of engine.OriginLabels, or nil.
func (f *Finder) Find(ctx context.Context, wf *metav1.ObjectMeta) *engine.Baseline {
	s := f.successes[engine.OriginLabel(wf.Labels)]
	s.ask()
	sleep.Until(ctx, s.ready)
	o := s.originOf(wf)
	s.mu.Lock()
	newest := s.newest[o].key
	s.mu.Unlock()

	entry, _ := f.cache.Get(o)
	cached, _ := entry.(cachedBaseline)
	same, fresh := cached.newest == newest.UID, time.Since(cached.readAt) < freshFor
	// A baseline is good while it is fresh, or for as long as it is of the newest success. Finding none is remembered only briefly.
	if cached.Baseline != nil && (fresh || same && newest.UID != "") || same && fresh {
		return cached.Baseline
	}
	found, _, _ := f.reads.Do(fmt.Sprint(o), func() (any, error) {
		baseline := cmp.Or(f.read(ctx, o, newest), cached.Baseline)
		f.cache.Add(o, cachedBaseline{baseline, newest.UID, time.Now()})
		return baseline, nil
	})
	return found.(*engine.Baseline)
}

// read measures the newest success in the cluster. Failing that it asks the archive, which gives no durations of nodes.
func (f *Finder) read(ctx context.Context, o origin, newest store.Key) *engine.Baseline {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if newest.UID != "" {
		if wf, err := store.GetWorkflow(ctx, f.source.Kube, newest); err == nil && wf != nil {
			return engine.NewBaseline(store.Decode(wf).Workflow)
		}
	}
	failedAt := f.archiveFailedAt.Load()
	paused := failedAt != nil && time.Since(*failedAt) < archivePause
	if settings := f.archive.Settings.Config().Persistence; settings == nil || !settings.Archive || paused {
		return nil
	}
	var status api.Status
	err := f.archive.Use(func(db *archive.Archive) (err error) {
		status.StartedAt.Time, status.FinishedAt.Time, err = db.LastSuccess(ctx, o.namespace, o.label, o.value)
		return err
	})
	if err != nil {
		f.archiveFailedAt.Store(new(time.Now()))
	}
	if status.StartedAt.IsZero() {
		return nil
	}
	return engine.NewBaseline(&api.Workflow{Status: status})
}

// successes follows the workflows that have one of the origin labels and have succeeded.
type successes struct {
	label string
	// ask closes asked, which starts the watch. ready closes after its first list, or once that has taken too long.
	ask          func()
	asked, ready chan struct{}

	mu     sync.Mutex
	newest map[origin]success
}

type success struct {
	key     store.Key
	created int64
}

func (s *successes) originOf(meta *metav1.ObjectMeta) origin {
	return origin{meta.Namespace, s.label, meta.Labels[s.label]}
}

// recordIfNewest puts a workflow into newest unless its origin has a newer one there, and reports whether it did.
func (s *successes) recordIfNewest(newest map[origin]success, wf *store.Object) bool {
	o, created := s.originOf(&wf.ObjectMeta), wf.CreationTimestamp.Unix()
	if created < newest[o].created {
		return false
	}
	newest[o] = success{wf.Key(), created}
	return true
}

func (s *successes) informer(source informer.Source) informer.Informer[*store.Object] {
	i := source.Metadata(store.Workflows, source.Selector(s.label, api.LabelPhase+"="+string(api.Succeeded)))
	i.Name = "successes"
	// The list is read a page at a time, and only each origin's newest is kept, so that it is never all in memory.
	i.List = func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		newest, kept := map[origin]success{}, map[origin]*store.Object{}
		at, err := source.Kube.EachWorkflow(ctx, source.Namespace, i.Labels, store.MetadataOnly, func(wf *store.Object) {
			if s.recordIfNewest(newest, wf) {
				kept[s.originOf(&wf.ObjectMeta)] = wf
			}
		})
		list := &store.ObjectList{Items: slices.Collect(maps.Values(kept))}
		list.ResourceVersion = strconv.FormatUint(uint64(at), 10)
		return list, err
	}
	i.OnList = func(all []*store.Object, _ store.Version) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.newest = map[origin]success{}
		for _, wf := range all {
			s.recordIfNewest(s.newest, wf)
		}
	}
	i.OnUpdate = func(wf *store.Object) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.recordIfNewest(s.newest, wf)
	}
	i.OnDelete = func(wf *store.Object) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if o := s.originOf(&wf.ObjectMeta); s.newest[o].key == wf.Key() {
			delete(s.newest, o)
		}
	}
	return i
}
