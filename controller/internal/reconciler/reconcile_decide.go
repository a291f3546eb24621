package reconciler

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/reconciler/facts"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

// fatalError is a fault of the workflow itself, which no later reconcile can get past.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// advance lets the engine decide, and commits the result. If that cannot be done, it commits the workflow's end instead.
// After an error nothing of the attempt is kept: the next reconcile reads again and decides again.
func (r *reconcile) advance(ctx context.Context) error {
	w := r.mem.loaded
	if w.wf.Labels[api.LabelCompleted] == "true" {
		return nil
	}
	if fence.Finished(w.wf) {
		// The workflow was created or restored as finished. Without the label it would be watched for ever.
		// The snapshot is out of date afterwards, whether the write lands or meets a conflict.
		defer r.view.markWorkflowStale()
		return r.committer.label(ctx, w.snapshot, api.LabelCompleted, "true")
	}

	err := catchPanic(func() error { return r.decide(ctx) })
	if oversize, ok := errors.AsType[*store.OversizeError](err); ok && !w.endingForSize {
		err = catchPanic(func() error { return r.decideOversize(ctx, oversize) })
	}
	if _, fatal := errors.AsType[fatalError](err); fatal || asPanic(err) != nil {
		err = catchPanic(func() error { return r.abort(ctx, err) })
	}
	if err != nil {
		r.mem.loaded = nil
		// The commit may have landed all the same. A client's retry could then bring the same nodes back before we have
		// seen them finished, and they must not inherit the old failures.
		maps.DeleteFunc(r.mem.facts.CreateFailures, func(_ string, failure facts.CreateFailure) bool { return failure.Permanent })
	}
	return err
}

// decide runs the engine in rounds. After each it creates the pods and fetches the things that the engine asked for.
// When the engine asks for nothing more, it commits.
func (r *reconcile) decide(ctx context.Context) error {
	w := r.mem.loaded
	if w.doc.Damage != nil {
		return fatalError{store.Unreadable(w.doc.Damage)}
	}
	f := facts.New(w.index, r.view.Pods, r.mem.facts, r.now)
	// No pod starts during a hand-back, except in a workflow that a resource template created. The hand-back waits for
	// that template's pod, which may be waiting for this workflow.
	if !r.cfg.Finishing || w.wf.Annotations[api.AnnotationCreator] != "" {
		f.OpenBatch()
		f.FitBatch(w.engine.MeanNodeSize())
	}
	if r.mem.baseline != nil {
		f.Answers[baselineNeed] = engine.Answer{Baseline: r.mem.baseline}
	}
	r.provider.readReports(ctx, w.wf, f, r.mem.changedReports.take())
	r.permits.exited = w.index.ExitedPermits(r.view.Pods)

	var decision engine.Decision
	for round := 1; ; round++ {
		decision = w.engine.Decide(r.now, f)
		r.accept(ctx, decision)
		if len(decision.Start) == 0 && len(decision.Needs) == 0 {
			r.requeue.at(decision.WakeAt)
			break
		}
		if round == facts.MaxRounds {
			r.requeue.after(0)
			break
		}
		if err := r.start(ctx, f, decision.Start); err != nil {
			return err
		}
		if err := r.provide(ctx, f, decision.Needs); err != nil {
			return err
		}
	}
	r.recorder.see(ctx, w, decision.Waits)
	if err := r.committer.commit(ctx, w, afterDeciding, f.Created); err != nil {
		return err
	}

	r.decided = f
	f.Prune(w.wf.Status.Nodes)
	for _, failure := range f.CreateFailures {
		if failure.RetryAt.After(r.now) {
			r.requeue.at(failure.RetryAt)
		}
	}
	return nil
}

// accept passes a decision on to the parts that it concerns.
func (r *reconcile) accept(ctx context.Context, decision engine.Decision) {
	w := r.mem.loaded
	w.addEvents(decision.Events, r.view.Pods)
	r.permits.requests, r.permits.priority = decision.LockRequests, decision.Priority
	r.mem.observer.Decided(ctx, w.wf, decision)
	// A metric of the workflow's own that can have no series is the user's to mend, so a condition says why.
	for _, refused := range r.mem.metrics.Add(w.wf.Namespace, decision.Samples) {
		w.engine.RefuseMetric(refused.Name, refused.Cause)
	}
}

// start creates the pods of one round, as far as resourceRateLimit allows.
func (r *reconcile) start(ctx context.Context, f *facts.Facts, starts []engine.Start) error {
	w := r.mem.loaded
	starts = r.throttle.allow(ctx, f.CreateFailures, starts)
	suspect, err := r.starter.start(ctx, w.index, r.mem.observer.Trace(), f, starts)
	if err == nil && suspect {
		return r.reader.checkFence(ctx, w.snapshot)
	}
	return err
}

// provide fetches or does what the engine needs in one round.
func (r *reconcile) provide(ctx context.Context, f *facts.Facts, needs []engine.Request) error {
	w := r.mem.loaded
	commit := func(at commitPoint) error {
		r.recorder.seePods(ctx, w)
		return r.committer.commit(ctx, w, at, f.Created)
	}
	if slices.ContainsFunc(needs, isDeletion) {
		if err := commit(beforeDeletion); err != nil {
			return err
		}
	}
	r.provider.answerMemos(ctx, f, needs)
	if slices.ContainsFunc(needs, isForPermits) {
		if err := r.permits.acquire(ctx, w, f, func() error { return commit(beforeFirstGrant) }); err != nil {
			return err
		}
	}
	err := r.provider.answerOthers(ctx, w.wf, f, needs)
	r.mem.baseline = f.Answers[baselineNeed].Baseline
	return err
}

// rewind gives up all that the reconcile has decided and not committed.
func (r *reconcile) rewind(ctx context.Context) (*loaded, error) {
	w, err := r.codec.load(ctx, r.mem.loaded.snapshot, asStored, r.owner.stamp)
	if err != nil {
		return nil, err
	}
	r.mem.loaded = w
	r.mem.record.load(w, r.now)
	r.mem.metrics.TakeUncommitted() // These samples are of the decisions that are given up.
	clear(r.mem.facts.CreateFailures)
	return w, nil
}

// decideOversize decides again, since the first decision did not fit. This time the workflow is to end in good order.
func (r *reconcile) decideOversize(ctx context.Context, cause *store.OversizeError) error {
	w, err := r.rewind(ctx)
	if err != nil {
		return err
	}
	if err := r.adopter.takeOver(ctx, w); err != nil {
		return err
	}
	w.markOversize(cause)
	return r.decide(ctx)
}

// abort ends the workflow in Error. Steps whose pods have ended keep their results, if that can be committed.
func (r *reconcile) abort(ctx context.Context, cause error) error {
	if bug := asPanic(cause); bug != nil {
		metrics.Errors.Inc(metrics.OperationPanic)
		r.mem.observer.Log(ctx, slog.LevelError, "Workflow ended by a panic", "error", cause, "stack", string(bug.stack))
	}
	err := catchPanic(func() error { return r.abortFromStored(ctx, cause, keepResults) })
	// The pods' results may be the very thing that panics, or that the API server refuses.
	if asPanic(err) != nil || store.Permanent(err) && len(r.view.ByName) > 0 {
		return r.abortFromStored(ctx, cause, dropResults)
	}
	return err
}

// podResults says what an abort does with the results of pods that have ended.
type podResults int

const (
	keepResults podResults = iota
	dropResults
)

func (r *reconcile) abortFromStored(ctx context.Context, cause error, results podResults) error {
	w, err := r.rewind(ctx)
	if err != nil {
		return err
	}
	if results == keepResults {
		r.accept(ctx, w.engine.KeepResults(r.now, facts.New(w.index, r.view.Pods, r.mem.facts, r.now)))
	}
	r.accept(ctx, w.engine.Abort(r.now, api.Error, cause.Error()))
	r.recorder.see(ctx, w, nil)
	return r.committer.commit(ctx, w, toAbort, nil)
}
