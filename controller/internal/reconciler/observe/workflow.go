// Package observe turns what a reconciler does into metrics, traces and log lines. It is told what was decided and what was
// stored. It edits no workflow or pod, decides nothing about them, and makes no request to Kubernetes.
//
// Changes are counted by comparing one stored version with the next. For example, a commit finishes a step, and its reply
// is lost. Nothing is counted then. The next reconcile reads the workflow, [Workflow.Stored] finds the step finished, and
// counts it. So a commit counts once whether its reply comes, is lost, or is a conflict.
package observe

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/observe/tracing"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/telemetry"
)

// A Workflow observes one workflow for one term. [Workflow.PodChanged], [CollectGauges] and [WaitTotals.Add] may be called
// at any time. All other methods belong to the workflow's reconcile, between Begin and End.
type Workflow struct {
	key store.Key
	log *slog.Logger
	// current is about the reconcile in progress.
	current current

	// version and phase are those of the stored workflow as it was last counted.
	version string
	phase   api.Phase
	// withPods holds its open nodes that have a pod, by ID.
	withPods map[string]*api.Node
	// forRoom holds the nodes that have waited for room and have yet to get further, by ID.
	forRoom map[string]cause
	// custom holds the samples of the workflow's own metrics, which the reconciler adds and this records.
	custom *metrics.CustomSet

	trace *tracing.Workflow
	// traced is the stored workflow, for as long as its trace is open.
	traced *store.Object

	mu sync.Mutex
	// podChangedAt is when a pod first changed since the last reconcile that succeeded.
	podChangedAt time.Time
	gauges       gauges
}

type current struct {
	now     time.Time
	pods    fence.Pods
	span    trace.Span
	waitsOn engine.WaitKind
	waits   []engine.Wait
	// podEnded says that the end of a pod was stored. A pod that is ungated after that has waited since podChangedAt.
	podEnded     bool
	podChangedAt time.Time
}

// NewWorkflow returns an observer that has seen nothing yet.
func NewWorkflow(key store.Key, custom *metrics.CustomSet, log *slog.Logger) *Workflow {
	return &Workflow{key: key, custom: custom, log: log}
}

// Log writes a line that names the workflow, and its trace if that is sampled.
func (w *Workflow) Log(ctx context.Context, level slog.Level, message string, args ...any) {
	if w.trace.Sampled() {
		args = append(args, "trace_id", w.trace.Root().TraceID().String())
	}
	w.log.Log(ctx, level, message, append([]any{"namespace", w.key.Namespace, "workflow", w.key.Name}, args...)...)
}

// Trace returns the workflow's trace, which is nil while tracing is off. The reconciler names it in what it writes.
func (w *Workflow) Trace() *tracing.Workflow { return w.trace }

// PodChanged takes the time of an event about one of the workflow's pods. It starts the wait of the step that may follow.
func (w *Workflow) PodChanged(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.podChangedAt = cmp.Or(w.podChangedAt, now)
}

// Begin starts a reconcile. pods is that reconcile's own view, which it keeps up to date.
func (w *Workflow) Begin(now time.Time, pods fence.Pods) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current = current{now: now, pods: pods, podChangedAt: w.podChangedAt}
	w.podChangedAt = time.Time{}
}

// StartSpan starts the reconcile's span, if the workflow is sampled, and notes how far its pods have come.
func (w *Workflow) StartSpan(ctx context.Context, cached store.View, shard int, epoch int64, replica string) context.Context {
	if cached.Workflow != nil && w.trace == nil {
		w.trace = tracing.Follow(nil, &cached.Workflow.ObjectMeta)
	}
	if !w.trace.Sampled() || cached.Workflow == nil && !cached.Stale && len(cached.Pods) == 0 {
		return ctx
	}
	for _, p := range cached.Pods {
		w.trace.SeePod(p.Pod, w.current.now)
	}
	attributes := append(tracing.Names(w.key.Namespace, w.key.Name, string(w.key.UID)),
		attribute.Int("oarlock.shard", shard), attribute.Int64("oarlock.epoch", epoch), attribute.String("oarlock.replica", replica))
	ctx, w.current.span = telemetry.StartLinked(ctx, "pass", w.trace.Root(), attributes...)
	return ctx
}

// Decided takes a decision of the engine that is not committed yet.
func (w *Workflow) Decided(ctx context.Context, wf *api.Workflow, decision engine.Decision) {
	w.trace.ReadParent(&wf.ObjectMeta)
	w.current.waitsOn, w.current.waits = "", decision.Waits
	if len(decision.Waits) > 0 {
		w.current.waitsOn = decision.Waits[0].Kind
	}
	if decision.Stuck {
		metrics.Stuck.Inc()
		w.Log(ctx, slog.LevelError, "Workflow waited on nothing and was ended")
	}
}

// Stored takes a version that is known to be stored, and counts what has changed since the last. index is of the same
// version, and openPods returns the IDs of its unfinished Pod nodes.
func (w *Workflow) Stored(snapshot *store.Object, index *fence.PodIndex, openPods func() []string) {
	wf, samples := index.Workflow, w.custom.TakeUncommitted()
	if w.version == snapshot.ResourceVersion {
		return
	}
	// What another term wrote was that term's to count.
	ours := w.version != "" && index.Ours.IsOn(snapshot)
	if ours && wf.Status.Phase != w.phase && !w.phase.Finished() {
		countPhase(wf, w.phase, w.current.now)
	}
	for _, change := range w.podChanges(wf, openPods()) {
		if ours {
			w.countPod(wf, change)
		}
	}
	for _, sample := range samples {
		if ours && hasEnded(wf, sample.NodeID) {
			sample.Record()
		}
	}
	w.version, w.phase = snapshot.ResourceVersion, wf.Status.Phase
	w.setWorkflowGauges(wf)

	w.trace, w.traced = tracing.Follow(w.trace, &snapshot.ObjectMeta), nil
	w.trace.See(wf, w.current.now)
	if w.trace.Open() {
		w.traced = snapshot
	}
}

// Ungated takes a pod that has just been let run.
func (w *Workflow) Ungated(p *corev1.Pod, now time.Time) {
	w.trace.SeePod(p, now)
	if w.current.podEnded {
		metrics.StepWait.Observe(now.Sub(cmp.Or(w.current.podChangedAt, w.current.now)))
	}
}

// Gone says that the workflow is no longer one to run. If its trace is open, that is ended from the last stored version.
func (w *Workflow) Gone(ctx context.Context, decode func(context.Context, *store.Object) (*store.Document, error)) {
	if w.traced != nil {
		if last, err := decode(ctx, w.traced); err == nil {
			w.trace.End(last.Workflow, w.current.now)
		}
	}
	w.custom.DropRealtime(func(string) bool { return true })
	w.mu.Lock()
	defer w.mu.Unlock()
	w.traced, w.version, w.gauges.open = nil, "", false
}

// End takes the outcome of the reconcile.
func (w *Workflow) End(err error, now time.Time) {
	if w.current.span != nil {
		telemetry.End(w.current.span, err)
	}
	metrics.Operations.Observe(now.Sub(w.current.now))
	metrics.Processed.Inc()
	w.setReconcileGauges(err)
	w.current = current{}
}
