package host

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/persistence/archive"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// baselinePatience is how long a workflow's start waits for a list or a read, for the sake of an estimate.
	baselinePatience = time.Second
	// baselineLife is how long a baseline serves though there is a newer one, which spares a burst a read for each workflow.
	baselineLife = 10 * time.Second
	// archiveRest is how long an archive that failed to answer is left alone.
	archiveRest  = time.Minute
	maxBaselines = 64
)

// baselines finds the last success of each template and CronWorkflow. Finding it by a list
// would cost the API server a walk over the namespace for each workflow that starts.
type baselines struct {
	host *Host
	// successes are keyed by engine.OriginLabels.
	successes map[string]*successes
	found     *lru.Cache
	reads     singleflight.Group

	mu        sync.Mutex
	archiveAt time.Time
}

type origin struct{ namespace, label, value string }

// successes follows the workflows that bear one label and have succeeded, from the first time that it is asked.
type successes struct {
	label        string
	asked, ready chan struct{}
	ask          func()

	mu     sync.Mutex
	newest map[origin]success
}

type success struct {
	key     store.Key
	created int64
}

type foundBaseline struct {
	*engine.Baseline
	of types.UID
	at time.Time
}

func newBaselines(h *Host) *baselines {
	b := &baselines{host: h, successes: map[string]*successes{}, found: lru.New(maxBaselines)}
	for _, label := range engine.OriginLabels {
		s := &successes{label: label, asked: make(chan struct{}), ready: make(chan struct{})}
		s.ask = sync.OnceFunc(func() { close(s.asked) })
		b.successes[label] = s
	}
	return b
}

func (b *baselines) start(ctx context.Context, group *sync.WaitGroup) {
	for _, label := range engine.OriginLabels {
		s := b.successes[label]
		group.Go(func() {
			defer close(s.ready)
			if await(ctx, s.asked) {
				patient, cancel := context.WithTimeout(ctx, baselinePatience)
				defer cancel()
				await(patient, s.informer(b.host).start(ctx, group))
			}
		})
	}
}

func (s *successes) originOf(meta *metav1.ObjectMeta) origin {
	return origin{meta.Namespace, s.label, meta.Labels[s.label]}
}

// supersedes reports whether a workflow is its origin's newest, and then notes it.
func (s *successes) supersedes(newest map[origin]success, wf *store.Object) bool {
	o, created := s.originOf(&wf.ObjectMeta), wf.CreationTimestamp.Unix()
	if created < newest[o].created {
		return false
	}
	newest[o] = success{wf.Key(), created}
	return true
}

func (s *successes) informer(h *Host) informer[*store.Object] {
	change := func(do func()) {
		s.mu.Lock()
		defer s.mu.Unlock()
		do()
	}
	return informer[*store.Object]{
		name: "successes", labels: h.selector(s.label, api.LabelPhase+"="+string(api.Succeeded)),
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			newest, kept := map[origin]success{}, map[origin]*store.Object{}
			at, err := h.kube.EachWorkflow(ctx, h.namespace, options.LabelSelector, false, func(wf *store.Object) {
				if s.supersedes(newest, wf) {
					kept[s.originOf(&wf.ObjectMeta)] = wf
				}
			})
			return &store.ObjectList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.FormatUint(uint64(at), 10)}, Items: slices.Collect(maps.Values(kept))}, err
		},
		watch: h.metadata(store.Workflows, "").watch,
		listed: func(all []*store.Object, _ store.Version) {
			newest := map[origin]success{}
			for _, wf := range all {
				s.supersedes(newest, wf)
			}
			change(func() { s.newest = newest })
		},
		seen: func(wf *store.Object) { change(func() { s.supersedes(s.newest, wf) }) },
		left: func(wf *store.Object) {
			change(func() {
				if o := s.originOf(&wf.ObjectMeta); s.newest[o].key == wf.Key() {
					delete(s.newest, o)
				}
			})
		},
	}
}

// Find implements operator.Baselines.
func (b *baselines) Find(ctx context.Context, wf *metav1.ObjectMeta) *engine.Baseline {
	s := b.successes[engine.OriginLabel(wf.Labels)]
	s.ask()
	await(ctx, s.ready)
	o := s.originOf(wf)
	s.mu.Lock()
	newest := s.newest[o].key
	s.mu.Unlock()

	cached, _ := b.found.Get(o)
	last, _ := cached.(foundBaseline)
	same, young := last.of == newest.UID, time.Since(last.at) < baselineLife
	if last.Baseline != nil && (young || same && newest.UID != "") || same && young {
		return last.Baseline
	}
	found, _, _ := b.reads.Do(fmt.Sprint(o), func() (any, error) {
		baseline := cmp.Or(b.read(ctx, o, newest), last.Baseline)
		b.found.Add(o, foundBaseline{baseline, newest.UID, time.Now()})
		return baseline, nil
	})
	return found.(*engine.Baseline)
}

// read measures the newest success in the cluster, or else in the archive, which tells nothing of nodes.
func (b *baselines) read(ctx context.Context, o origin, newest store.Key) *engine.Baseline {
	ctx, cancel := context.WithTimeout(ctx, baselinePatience)
	defer cancel()
	if newest.UID != "" {
		if wf, err := b.host.kube.Get(ctx, store.Workflows, newest.Namespace, newest.Name); err == nil && wf.UID == newest.UID {
			return engine.NewBaseline(store.Decode(wf).Workflow)
		}
	}
	b.mu.Lock()
	resting := time.Now().Before(b.archiveAt)
	b.mu.Unlock()
	if settings := b.host.env.Config().Persistence; settings == nil || !settings.Archive || resting {
		return nil
	}
	var status api.Status
	err := b.host.persistence.use(func(a *archive.Archive) (err error) {
		status.StartedAt.Time, status.FinishedAt.Time, err = a.LastSuccess(ctx, o.namespace, o.label, o.value)
		return err
	})
	if err != nil {
		b.mu.Lock()
		b.archiveAt = time.Now().Add(archiveRest)
		b.mu.Unlock()
	}
	if status.StartedAt.IsZero() {
		return nil
	}
	return engine.NewBaseline(&api.Workflow{Status: status})
}
