package host

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/persistence/memo"
	"oarlock.dev/oarlock/controller/internal/pod/image"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Term is one replica's ownership of one shard.
type Term = reconciler.Term

// ErrFenced is returned for a term that finds that it has a successor.
var ErrFenced = reconciler.ErrFenced

// Options say what a replica serves, and through which client.
type Options struct {
	REST *rest.Config
	// HTTP is the replica's one client.
	HTTP    *http.Client
	Replica string
	Shards  int
	// Namespace is the only one that is served; empty means all.
	Namespace string
	// ArgoNamespace and ConfigMap name Argo's ConfigMap.
	ArgoNamespace, ConfigMap string
	Settings                 config.Settings
	// Workers is how many passes run at once for each namespace.
	Workers int
	// Watchdog is the process's, since a pass that hangs outlasts a Host. If it is nil, the Host has its own.
	Watchdog *watchdog.Watchdog
	// MaxLists, unless zero, bounds the shards' lists that are in flight at once.
	MaxLists int
	Log      *slog.Logger
}

// Host runs the shards of one replica. Call LoadConfig until it succeeds, then Run, and
// RunShard for each term.
type Host struct {
	options     Options
	kube        *store.Kube
	env         *environment
	scheduler   *scheduler
	crons       *crons
	persistence *persistence
	lockTables  *lockTables
	baselines   *baselines
	lists       listLimit
	// namespace and instance are fixed by LoadConfig, since the watches are selected by them.
	namespace, instance string

	// listWhole says that the metadata of finished workflows has proved not to be enough for the janitor.
	listWhole atomic.Bool

	mu     sync.Mutex
	shards map[int]*running
}

// New returns a host that has made no request yet.
func New(options Options) (*Host, error) {
	kube, err := store.NewKube(options.REST, options.HTTP)
	if err != nil {
		return nil, err
	}
	if options.Watchdog == nil {
		options.Watchdog = watchdog.New(0)
	}
	env := &environment{
		settings:  &settings{namespaces: map[string]namespaceConfig{}},
		templates: map[store.Resource]*templates{store.WorkflowTemplates: {}, store.ClusterWorkflowTemplates: {}},
		images:    newImages(image.NewResolver(kube.Core())),
		events:    newEvents(kube.Core(), options.Replica, options.Log),
	}
	h := &Host{options: options, kube: kube, env: env, scheduler: newScheduler(metrics.WorkflowQueue, max(1, options.Workers)), shards: map[int]*running{}}
	h.crons, h.persistence = newCrons(), &persistence{host: h}
	h.lockTables, h.baselines, h.lists = &lockTables{host: h}, newBaselines(h), newListLimit(options.MaxLists)
	return h, nil
}

// Run keeps the watches that the shards share, until ctx ends.
func (h *Host) Run(ctx context.Context) {
	var group sync.WaitGroup
	h.configMap().start(ctx, &group)
	h.watchNamespaces(ctx, &group)
	h.repositories().start(ctx, &group)
	h.intake().start(ctx, &group)
	h.reports().start(ctx, &group)
	h.watchCrons(ctx, &group)
	h.baselines.start(ctx, &group)
	defer h.persistence.close()
	defer h.lockTables.close()
	defer h.reportLocks()()
	h.templates(store.WorkflowTemplates, h.namespace).start(ctx, &group)
	// A namespaced install has no right to watch these. They are then read when needed.
	if h.options.Namespace == "" {
		h.templates(store.ClusterWorkflowTemplates, "").start(ctx, &group)
	}
	group.Go(func() { h.env.events.run(ctx) })
	join(ctx, &group)
}

// Load returns how many workflows the replica holds.
func (h *Host) Load() (n int) {
	for _, r := range h.running() {
		n += r.operator.Workflows()
	}
	return n
}

// selector narrows the given label requirements to this installation's objects.
func (h *Host) selector(requirements ...string) string {
	return strings.Join(append(requirements, store.OfInstance(h.instance)), ",")
}

// Namespace returns the only one that is served, or "". LoadConfig fixes it.
func (h *Host) Namespace() string { return h.namespace }

const unfinished = api.LabelCompleted + "!=true"

// reports informs each shard that a task result has changed, but not of what it holds.
func (h *Host) reports() informer[*store.Object] {
	i := h.metadata(store.TaskResults, api.LabelShard)
	i.seen = func(result *store.Object) {
		if n, err := strconv.Atoi(result.Labels[api.LabelShard]); err == nil {
			h.tell(n, (*reconciler.Reconciler).ReportSeen, result, news)
		}
	}
	// Only progress rides on this watch, and the next report makes up for a missed one.
	i.list = func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		now, err := h.kube.CurrentVersion(ctx, store.TaskResults, h.namespace)
		return &store.ObjectList{ListMeta: metav1.ListMeta{ResourceVersion: now}}, err
	}
	i.left = func(*store.Object) {}
	i.listed = func([]*store.Object, store.Version) {}
	return i
}

// tell hands an object to a shard's operator, if the shard is this replica's.
func (h *Host) tell(shard int, take func(*reconciler.Reconciler, *store.Object) []store.Key, o *store.Object, why urgency) {
	h.mu.Lock()
	r := h.shards[shard]
	h.mu.Unlock()
	if r != nil {
		r.queue.add(take(r.operator, o), why)
	}
}

func (h *Host) running() []*running {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.shards))
}

func (h *Host) memos() memo.Caches {
	return memo.Caches{ConfigMaps: h.kube.Core().ConfigMaps(h.options.ArgoNamespace), Settings: h.options.ConfigMap}
}
