package reconciler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/locks/limits"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/reconciler/facts"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

// permitMemory is what is kept of a workflow's permits between reconciles.
type permitMemory struct {
	// locks is nil until the workflow has had to do with a permit.
	locks *locks.WorkflowLocks
	// grantedAt is the version from which a reconcile was granted a permit, and then failed. Its commit may yet land for as
	// long as the workflow has that version, so the permit must not be released.
	grantedAt string
	// lastRan is when the workflow last had a pod while it asked for a permit.
	lastRan time.Time
}

// permits asks for the permits that the engine wants, and afterwards makes etcd agree with what was committed.
type permits struct {
	*permitMemory
	shard   *locks.ShardLocks
	api     store.Reader
	cfg     *config.Config
	view    *view
	requeue *requeue

	// requests and priority are those of the engine's latest decision.
	requests []permit.Request
	priority int32
	// exited is the fence.PodIndex.ExitedPermits of the workflow before this reconcile decided anything.
	exited []permit.Permit
	// firstGrant says that it was this reconcile that set grantedAt.
	firstGrant bool
}

func (p *permits) workflowLocks() *locks.WorkflowLocks {
	if p.locks == nil {
		p.locks = p.shard.ForWorkflow(p.view.key)
	}
	return p.locks
}

// acquire answers all the lock requests of the latest decision at once. It calls commit if there is something to grant,
// and the stored workflow has no permit.Mark yet.
func (p *permits) acquire(ctx context.Context, w *loaded, f *facts.Facts, commit func() error) error {
	request := locks.Request{Priority: p.priority, Created: w.wf.CreationTimestamp.Time, Requests: p.requests, Limit: p.limitReader()}
	if len(p.view.ByName) > 0 {
		p.lastRan = p.view.now
	}
	request.Running, _ = permitsOnPods(p.view.Pods, p.view.now)
	request.Exited = p.exited
	request.Ended = slices.DeleteFunc(slices.Clone(p.exited), func(held permit.Permit) bool {
		n := w.wf.Status.Nodes[held.Holder]
		return n == nil || !n.Phase.Finished()
	})
	_, request.Marked = permit.MarkOf(&w.snapshot.ObjectMeta)
	reply, err := p.workflowLocks().Acquire(ctx, request)
	if errors.Is(err, locks.ErrUnmarked) {
		if err := commit(); err != nil {
			return err
		}
		request.Marked = true
		reply, err = p.locks.Acquire(ctx, request)
	}
	if err != nil {
		return err
	}
	// Earlier answers are dropped, since a request that comes back in a later round has to join its queue again.
	maps.DeleteFunc(f.Answers, func(need engine.Need, _ engine.Answer) bool { return need.Kind == engine.NeedPermits })
	for _, asked := range p.requests {
		verdict := reply.Verdicts[asked.Holder]
		f.Answers[engine.Need{Kind: engine.NeedPermits, Name: asked.Holder}] = engine.Answer{Verdict: verdict}
		if version := w.snapshot.ResourceVersion; verdict.Granted && p.grantedAt != version {
			p.grantedAt, p.firstGrant = version, true
		}
	}
	p.requeue.retry = p.requeue.retry || reply.Retry
	if reply.Poll > 0 {
		p.requeue.after(reply.Poll)
	}
	return nil
}

// expectsGrant reports whether the workflow waits for a permit and has just run a step, as a loop does whose items share a
// lock. It should then stay decoded. expectsGrant asks for a reconcile at the time when that no longer holds.
func (p *permits) expectsGrant() bool {
	until := p.lastRan.Add(unloadAfter)
	if len(p.requests) == 0 || !p.view.now.Before(until) {
		return false
	}
	p.requeue.at(until)
	return true
}

// limitReader returns a locks.Request's Limit, which reads each ConfigMap once.
func (p *permits) limitReader() func(context.Context, permit.Lock) (int, error) {
	configMaps := limits.NewReader(p.api.GetConfigMap)
	return func(ctx context.Context, lock permit.Lock) (int, error) {
		switch namespace, kind, _ := lock.Parts(); kind {
		case permit.Parallelism:
			return p.cfg.ParallelismIn(namespace), nil
		case permit.Semaphore:
			return configMaps.Semaphore(ctx, lock)
		}
		return 1, nil
	}
}

// sync makes etcd agree with the committed workflow, which is nil if it is gone, and with its pods. It calls stamp if an
// earlier owner's commits must be ruled out first.
func (p *permits) sync(ctx context.Context, w *loaded, stamp func() error) error {
	if (w == nil || !hasPermits(w.snapshot)) && p.locks == nil && !p.shard.NeedsSync(p.view.key) {
		return nil
	}
	if p.firstGrant {
		// This reconcile has not failed, so it has left no commit on its way.
		p.grantedAt = ""
	}
	if w != nil && fence.Finished(w.wf) {
		w = nil // Only its pods can hold permits.
	}
	usage := p.usage(w)
	if p.workflowLocks().NeedsVerifying(usage) {
		// An earlier owner may have done more with the workflow than we know, or may yet. The stamp voids its commits, and
		// the list shows the pods of those that have landed.
		if w != nil {
			if err := stamp(); err != nil {
				return err
			}
		}
		if err := p.findPodsWithPermits(ctx); err != nil {
			return err
		}
		p.locks.MarkVerified()
		usage = p.usage(w)
	}
	err := p.locks.Sync(ctx, usage)
	if _, overQuota := errors.AsType[locks.QuotaError](err); overQuota || errors.Is(err, locks.ErrBehind) {
		p.requeue.retry = true
		return nil
	}
	return err
}

// usage takes the workflow if it is unfinished, and otherwise nil.
func (p *permits) usage(w *loaded) (u locks.Usage) {
	u.InUse, u.Gated = permitsOnPods(p.view.Pods, p.view.now)
	if w != nil {
		u.InUse = append(u.InUse, permit.RecordOf(w.wf).Held()...)
		u.Requests, u.Unsure = p.requests, p.grantedAt == w.snapshot.ResourceVersion
	}
	if u.Unsure {
		// The ticket keeps all that it has. A permit that has passed to another step must not come back beside that one's.
		u.InUse = slices.DeleteFunc(u.InUse, func(held permit.Permit) bool { return slices.Contains(p.exited, held) })
	}
	return u
}

func (p *permits) findPodsWithPermits(ctx context.Context) error {
	pods, err := p.api.ListPods(ctx, p.view.key)
	if err != nil {
		return fmt.Errorf("listing the pods that may hold permits: %w", err)
	}
	for _, listed := range pods {
		known := p.view.ByName[listed.Name]
		if fence.UsesPermits(listed, p.view.now) && (known == nil || known.UID != listed.UID) && p.view.confirmPod(listed) {
			p.requeue.after(0)
		}
	}
	return nil
}

// permitsOnPods returns the permits of the pods that may run, by whether those have passed their gate.
func permitsOnPods(pods fence.Pods, now time.Time) (running, gated []permit.Permit) {
	for _, p := range pods.Where(func(p *corev1.Pod) bool { return fence.UsesPermits(p, now) }) {
		if api.Gated(p) {
			gated = append(gated, permit.OnPod(&p.ObjectMeta)...)
		} else {
			running = append(running, permit.OnPod(&p.ObjectMeta)...)
		}
	}
	return running, gated
}
