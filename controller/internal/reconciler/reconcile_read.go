package reconciler

import (
	"context"
	"log/slog"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/history"
	"oarlock.dev/oarlock/controller/internal/store"
)

// read loads the workflow, and makes the view of its pods fit to be judged against it: afterwards the pod of every open
// node is in the view, or is known to be gone. Its only writes are those of the adopter, which start and stop nothing.
func (r *reconcile) read(ctx context.Context, snapshot *store.Object) (err error) {
	w, unsure := r.mem.loaded, r.view.stalePods()
	if w == nil || w.snapshot.ResourceVersion != snapshot.ResourceVersion || w.cfg != r.cfg {
		r.mem.loaded = nil
		if w, err = r.load(ctx, snapshot); err != nil {
			return err
		}
		r.mem.record.load(w, r.now)
		if err := r.reader.catchUp(ctx, w.wf, unsure); err != nil {
			return err
		}
	} else {
		w.events = nil // They are of decisions that changed nothing, and so were never committed.
	}
	r.view.addUnsurePods(w, unsure)
	namesakes, err := r.reader.pods(ctx, unsure)
	if err != nil {
		return err
	}
	if err := r.reader.checkFence(ctx, snapshot); err != nil {
		return err
	}

	if err := r.adopter.adoptForOpenNodes(ctx, w.index, namesakes); err != nil {
		return err
	}
	if len(r.view.Gone) > 0 && history.AwaitsRestoredPods(w.wf, r.now) {
		// A pod that is restored without a shard label is in no watch.
		r.requeue.after(pollInterval)
	}
	r.mem.loaded = w
	// A repair that fails holds up nothing else.
	if err := r.adopter.repair(ctx, w.index); err != nil {
		r.mem.logFailure(ctx, err)
	}
	r.mem.observer.Stored(w.snapshot, w.index, w.engine.OpenPods)
	return nil
}

// load decodes a version that this owner may not have written. So it first checks that no client has taken steps from the
// status, and then takes on what a backup or Argo has left.
func (r *reconcile) load(ctx context.Context, snapshot *store.Object) (*loaded, error) {
	w, err := r.codec.load(ctx, snapshot, asStored, r.owner.stamp)
	if err != nil {
		return nil, err
	}
	if fence.Finished(w.wf) {
		r.view.keepForComparison(nil)
		return w, nil
	}

	version, earlier := history.Of(snapshot, w.wf), r.view.cached.ForComparison
	if w.doc.Damage == nil && !version.Retried() && (earlier == nil || earlier.ResourceVersion != snapshot.ResourceVersion) {
		checker := history.Checker{
			Reader: r.reader.api, Config: r.cfg, Ours: r.owner.stamp, CheckLease: r.reader.checkLease, Decode: r.codec.decode,
		}
		verdict, err := checker.Check(ctx, version, earlier)
		if err != nil {
			return nil, err
		}
		if verdict.Mended != nil {
			return r.loadMended(ctx, verdict)
		}
		// A damaged workflow is ended in place of being decided.
		w.doc.Damage = verdict.Loss
		w.needsCheckpoint = version.NeedsCheckpoint()
	}
	if w.doc.Damage == nil {
		r.view.keepForComparison(snapshot)
	}

	if history.Restored(snapshot) && !fence.HasOwnStamp(snapshot) {
		if _, err := r.adopter.adoptOrphans(ctx); err != nil {
			return nil, err
		}
	}
	return w, r.adopter.takeOver(ctx, w)
}

// loadMended loads a version whose status or annotations have been put back.
func (r *reconcile) loadMended(ctx context.Context, verdict history.Verdict) (*loaded, error) {
	w, err := r.codec.load(ctx, verdict.Mended, rewritten, r.owner.stamp)
	if err != nil {
		return nil, err
	}
	if verdict.Loss != nil {
		w.doc.Damage = verdict.Loss
		return w, nil
	}
	const message = "An update removed or rolled back what the controller had recorded, and it has been put back"
	w.events = []Event{{Event: engine.Event{Type: corev1.EventTypeWarning, Reason: "WorkflowStateRestored", Message: message}}}
	r.mem.observer.Log(ctx, slog.LevelInfo, message)
	return w, nil
}
