package reconciler

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/shard"
)

// linger is how long the last versions of a finished workflow and its pods are
// remembered. An event later than that costs a refused write, and does no harm.
const linger = time.Minute

// pass is one visit to one workflow.
type pass struct {
	*Reconciler
	*memory
	key store.Key
	now time.Time
	cfg *config.Config

	view store.View
	// pods is the pass's own picture, by name. It changes only by the pass's own requests.
	pods map[string]*corev1.Pod
	// gone names the pods that a live read did not find. pods may keep their last known state.
	gone map[string]bool
	// repliedPods and repliedWorkflow say what the pass's own requests have told the cache of.
	repliedPods     []string
	repliedWorkflow bool

	// dirty says that the loaded workflow differs from the stored one.
	dirty  bool
	events []Event
	// unanswered says that a need failed, and is to be asked again.
	unanswered bool
	rested     bool
	next       time.Time

	permitPass
	observing
}

func (p *pass) wakeAt(t time.Time) {
	if !t.IsZero() && (p.next.IsZero() || t.Before(p.next)) {
		p.next = t
	}
}

func (p *pass) run(ctx context.Context) (failure error) {
	if p.key == locks.RestoreKey {
		return p.restorePermits(ctx)
	}
	// Only a client's write, such as a terminate, cuts a rest short.
	if p.now.Before(p.restUntil) && p.loaded != nil && p.cache.Current(p.loaded.snapshot) {
		p.rested = true
		p.wakeAt(p.restUntil)
		return nil
	}
	p.view = p.cache.View(p.key)
	if until := p.refused.retryAt(p.view.Version); p.now.Before(until) {
		p.rested = true
		p.wakeAt(until)
		return nil
	}
	p.takePodNews()
	defer p.doubtOvertakenReplies()
	defer func() { p.tellRefusals(failure) }()
	p.pods, p.gone = make(map[string]*corev1.Pod, len(p.view.Pods)), map[string]bool{}
	for name, cached := range p.view.Pods {
		p.pods[name] = cached.Pod
	}
	if owner := shard.Of(string(p.key.UID), p.Shards); owner != p.Term.Shard && p.key.UID != "" {
		return p.redirect(ctx, strconv.Itoa(owner))
	}

	ctx = p.tracePass(ctx)
	snapshot, err := p.readWorkflow(ctx)
	if err != nil {
		return err
	}
	if snapshot == nil {
		p.observeGone(ctx)
		return p.dismiss(ctx, disown)
	}
	if err := p.takeSnapshot(ctx, snapshot); err != nil {
		return p.settleUnwritten(ctx, snapshot, err)
	}
	p.observeStored()
	if err := p.advance(ctx); err != nil {
		return p.settleUnwritten(ctx, snapshot, err)
	}
	err = errors.Join(p.settle(ctx), p.settlePermits(ctx))
	if p.loaded != nil && finished(p.loaded.doc.Workflow) {
		return p.closeIfIdle(err)
	}
	p.idleSince = time.Time{}
	p.rest()
	return err
}

func (p *pass) tellRefusals(failure error) {
	// A pass that failed for another cause, such as a lost request, does not show that a refusal has ended.
	if failure != nil && len(p.refused.latest) == 0 {
		return
	}
	events, next := p.refused.endPass(p.Env.Now())
	if p.wakeAt(next); len(events) > 0 {
		p.Env.Publish(p.key, events)
	}
}

// redirect passes on what bears this shard's label by mistake, as a copy of a workflow does.
func (p *pass) redirect(ctx context.Context, owner string) error {
	if wf := p.view.Workflow; wf != nil {
		// After a conflict the watch brings the newer version, if its label is still wrong.
		if err := p.label(ctx, wf, api.LabelShard, owner); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return p.dismiss(ctx, func(*corev1.Pod) settlement {
		return settlement{change: store.PodChange{Shard: owner}, done: true}
	})
}

// dismiss settles the pods of a workflow that is gone, or is another shard's.
func (p *pass) dismiss(ctx context.Context, decide func(*corev1.Pod) settlement) error {
	p.loaded = nil
	if err := p.readPods(ctx, p.doubtedPods()); err != nil {
		return err
	}
	err := p.settlePods(ctx, func(pod *corev1.Pod) settlement {
		if p.gone[pod.Name] {
			return settlement{done: true}
		}
		return decide(pod).whileOccupied(pod, p.shardLabel, p.now)
	})
	return p.closeIfIdle(errors.Join(err, p.settlePermits(ctx)))
}

// closeIfIdle frees a workflow that needs nothing more, once its pods need nothing either.
func (p *pass) closeIfIdle(err error) error {
	if err != nil || len(p.pods) > 0 {
		p.idleSince = time.Time{}
		return err
	}
	p.loaded = nil
	p.cache.DropWorkflow(p.key, p.view.Version)
	if p.idleSince.IsZero() {
		p.idleSince = p.now
	}
	if until := p.idleSince.Add(linger); p.now.Before(until) {
		p.wakeAt(until)
	} else {
		p.forget(p.key)
	}
	return nil
}

func (p *pass) log(ctx context.Context, level slog.Level, message string, args ...any) {
	if p.trace.Sampled() {
		args = append(args, "trace_id", p.trace.Root().TraceID().String())
	}
	p.Log.Log(ctx, level, message, append([]any{"namespace", p.key.Namespace, "workflow", p.key.Name}, args...)...)
}

func (p *pass) logFailure(ctx context.Context, err error) {
	if bug, ok := errors.AsType[*panicError](err); ok {
		p.log(ctx, slog.LevelError, "Pass panicked", "error", err, "stack", string(bug.stack))
		return
	}
	level := slog.LevelWarn
	// A first conflict is the fence at work, and a cancelled pass is a term's end.
	if ctx.Err() != nil || p.failures == 0 && apierrors.IsConflict(err) {
		level = slog.LevelDebug
	}
	p.log(ctx, level, "Pass failed and will be tried again", "error", err, "failures", p.failures+1)
}
