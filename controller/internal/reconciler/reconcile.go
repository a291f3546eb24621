package reconciler

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/migrate/marks"
	"oarlock.dev/oarlock/controller/internal/reconciler/facts"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/shard"
)

const (
	// linger is how long the last versions of a finished workflow and its pods are remembered. An event that comes later
	// than that costs a refused write, and does no harm.
	linger = time.Minute
	// unloadAfter is how long a workflow with no pods must expect to wait for its decoded form to be dropped. That form
	// takes several times the memory of its JSON.
	unloadAfter = 10 * time.Second
)

// A reconcile is one visit to one workflow. Its methods say what happens in which order, and its parts do the work.
type reconcile struct {
	now    time.Time
	cfg    *config.Config
	env    Environment
	owner  identity
	forget func()
	yield  func() bool

	mem     *memory
	view    *view
	requeue *requeue
	// decided is nil until the engine has decided to the end, and that is committed.
	decided *facts.Facts

	codec      codec
	reader     *reader
	adopter    *adopter
	throttle   *throttle
	starter    *starter
	provider   *provider
	permits    *permits
	recorder   *recorder
	committer  *committer
	podWriter  *podWriter
	unwritable *unwritable
}

// identity is who is reconciling a workflow.
type identity struct {
	// stamp is what it stamps the workflow with, and label is the value of api.LabelShard for its shard.
	stamp          fence.Stamp
	label, replica string
	shard, shards  int
}

// newReconcile puts the parts together. Each depends only on those before it.
func (r *Reconciler) newReconcile(mem *memory, view *view, requeue *requeue) *reconcile {
	key, refusals := view.key, &mem.facts.Refusals
	cfg := r.Env.ConfigIn(key.Namespace)
	owner := identity{stamp: r.Term.stamp(key.UID), label: r.shardLabel, replica: r.Replica, shard: r.Term.Shard, shards: r.Shards}

	codec := codec{cfg: cfg, offloads: r.Offloads, hung: r.Hung}
	reader := &reader{api: r.API, env: r.Env, view: view, term: r.Term, firstList: store.Version(r.firstList.Load())}
	writer := &podWriter{
		api: r.API, env: r.Env, cfg: cfg, shard: owner.label, view: view, requeue: requeue, refusals: refusals, observer: mem.observer,
		stages: &mem.record.stages,
	}
	adopter := &adopter{shards: r.Shards, instanceID: cfg.InstanceID, view: view, reader: reader, writer: writer, observer: mem.observer}
	return &reconcile{
		now: view.now, cfg: cfg, env: r.Env, owner: owner, mem: mem, view: view, requeue: requeue,
		forget: func() {
			r.cache.Forget(key)
			r.DropMemory(key)
		},
		yield: func() bool { return r.Yield != nil && r.Yield(key) },
		codec: codec, reader: reader, podWriter: writer, adopter: adopter,
		throttle: &throttle{limit: cfg.ResourceRateLimit, locks: r.Term.Permits, clock: r.Env.Now, view: view},
		starter: &starter{
			api: r.API, env: r.Env, shard: owner.label, instanceID: cfg.InstanceID, view: view, adopter: adopter, drafts: mem.drafts,
		},
		provider: &provider{api: r.API, env: r.Env, cfg: cfg, memos: r.Memos, baselines: r.Baselines, view: view, requeue: requeue},
		permits:  &permits{permitMemory: &mem.permits, shard: r.Term.Permits, api: r.API, cfg: cfg, view: view, requeue: requeue},
		recorder: &recorder{record: &mem.record, diagnostics: r.Diagnostics, view: view, requeue: requeue, observer: mem.observer},
		committer: &committer{
			api: r.API, env: r.Env, owner: owner, codec: codec, view: view, record: &mem.record,
			refusals: refusals, rateLimit: &mem.rateLimit, drafts: mem.drafts, observer: mem.observer, watchLag: &r.watchLag,
		},
		unwritable: &unwritable{
			api: r.API, shard: owner.label, codec: codec, view: view, writer: writer,
			requeue: requeue, refusals: refusals, shutdownSince: &mem.shutdownSince,
		},
	}
}

// run is the whole of a reconcile.
func (r *reconcile) run(ctx context.Context) (err error) {
	defer r.view.markOvertakenRepliesStale(r.requeue)
	defer func() { r.publishRefusals(err) }()
	if home := shard.Of(string(r.view.key.UID), r.owner.shards); home != r.owner.shard && r.view.key.UID != "" {
		return r.redirect(ctx, strconv.Itoa(home))
	}
	ctx = r.mem.observer.StartSpan(ctx, r.view.cached, r.owner.shard, r.owner.stamp.Epoch, r.owner.replica)
	defer r.recorder.logBug(ctx)

	// Read.
	snapshot, successor, err := r.reader.workflow(ctx)
	if err != nil {
		return err
	}
	if snapshot == nil || snapshot.Dissolving() || snapshot.Labels[api.LabelInstanceID] != r.cfg.InstanceID {
		return r.disown(ctx, successor)
	}
	if !r.serves(snapshot) {
		return r.dismiss(ctx, fence.LeaveToArgo)
	}
	err = r.read(ctx, snapshot)

	// Decide, and commit.
	if err == nil {
		err = r.advance(ctx)
	}
	if err != nil {
		return r.unwritable.act(ctx, snapshot, err)
	}

	// Act.
	err = r.act(ctx)
	err = errors.Join(err, r.syncPermits(ctx))
	r.mem.observer.Staged(r.mem.record.stages.Open())
	if w := r.mem.loaded; w != nil && fence.Finished(w.wf) {
		return r.closeIfIdle(err)
	}
	r.keepOpen()
	return err
}

// serves reports whether a workflow is this installation's, rather than another instanceID's or Argo's.
func (r *reconcile) serves(wf *store.Object) bool {
	return wf.Labels[api.LabelInstanceID] == r.cfg.InstanceID && marks.OarlockRuns(r.cfg.Sides, &wf.ObjectMeta)
}

// publishRefusals tells the workflow's user of the writes that have been refused for long enough.
func (r *reconcile) publishRefusals(failure error) {
	refused, next := r.mem.facts.Refusals.EndReconcile(failure, r.env.Now())
	r.requeue.at(next)
	var events []Event
	for _, write := range refused {
		events = append(events, eventAbout(write.Event(), write.Pod))
	}
	if len(events) > 0 {
		r.env.Publish(r.view.key, events)
	}
}

// redirect relabels a workflow and its pods that bear this shard's label by mistake, as a copy of a workflow does.
func (r *reconcile) redirect(ctx context.Context, home string) error {
	if wf := r.view.cached.Workflow; wf != nil {
		// If the label has come back, a replica that counts other shards may have put it there, and may be right.
		if r.mem.redirected {
			if err := r.reader.checkLease(ctx); err != nil {
				return err
			}
		}
		r.mem.redirected = true
		// After a conflict the watch brings the newer version, if its label is still wrong.
		if err := r.committer.label(ctx, wf, api.LabelShard, home); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return r.dismiss(ctx, func(*corev1.Pod) fence.Action { return fence.Action{Change: fence.PodChange{Shard: home}, Done: true} })
}

// disown lets go of the pods of a workflow that is no longer one to run. successor is the workflow that now has its name, or nil.
func (r *reconcile) disown(ctx context.Context, successor *store.Object) error {
	if successor != nil && r.serves(successor) {
		if err := r.adopter.passOrphansTo(ctx, successor); err != nil {
			return err
		}
	}
	r.mem.observer.Gone(ctx, r.codec.decode)
	return r.dismiss(ctx, fence.Disown)
}

// dismiss takes the last action on each pod of a workflow that is gone, or is another shard's.
func (r *reconcile) dismiss(ctx context.Context, last func(*corev1.Pod) fence.Action) error {
	r.mem.loaded = nil
	if _, err := r.reader.pods(ctx, r.view.stalePods()); err != nil {
		return err
	}
	err := r.podWriter.apply(ctx, func(p *corev1.Pod) fence.Action {
		if r.view.Gone[p.Name] {
			return fence.Action{Done: true}
		}
		return last(p).UnlessUsingPermits(p, r.owner.label, r.now)
	})
	return r.closeIfIdle(errors.Join(err, r.syncPermits(ctx)))
}

// keepOpen ends the reconcile of an unfinished workflow.
func (r *reconcile) keepOpen() {
	r.mem.idleSince = time.Time{}
	r.mem.rateLimit.afterReconcile(len(r.view.ByName), r.now)
	if next := r.requeue.next; len(r.view.ByName) == 0 && (next.IsZero() || next.Sub(r.now) >= unloadAfter) && !r.permits.expectsGrant() {
		r.mem.unload()
	}
}

// closeIfIdle ends the reconcile of a workflow that needs nothing more. Once its pods need nothing either, it is freed.
func (r *reconcile) closeIfIdle(err error) error {
	if err != nil || len(r.view.ByName) > 0 {
		r.mem.idleSince = time.Time{}
		if !r.mem.completionsSince.IsZero() {
			r.mem.unload() // Many may be waiting for the end of a burst.
		}
		return err
	}
	r.mem.unload()
	r.view.dropWorkflow()
	r.mem.idleSince = cmp.Or(r.mem.idleSince, r.now)
	if until := r.mem.idleSince.Add(linger); r.now.Before(until) {
		r.requeue.at(until)
	} else {
		r.forget()
	}
	return nil
}
