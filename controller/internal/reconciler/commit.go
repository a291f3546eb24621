package reconciler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/migrate/marks"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/observe/tracing"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/history"
	"oarlock.dev/oarlock/controller/internal/reconciler/observe"
	"oarlock.dev/oarlock/controller/internal/reconciler/refusal"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A commitPoint is a place in a reconcile at which the workflow may be written. Each has one caller of committer.commit.
type commitPoint int

const (
	// afterDeciding is the usual commit, and in most reconciles the only one.
	afterDeciding commitPoint = iota
	// beforeDeletion comes before the engine's need to delete a PVC, a PDB or task results is met. What a deletion
	// rests on must be stored first, and stored as this term's.
	beforeDeletion
	// beforeFirstGrant stores the workflow's permit.Mark. Nothing is granted without that, since a new owner goes by it
	// to find the workflows that may hold permits.
	beforeFirstGrant
	// toAbort ends a workflow that cannot go on.
	toAbort
	// beforeVerifyingPermits only stamps the workflow, so that no commit of an earlier owner can land afterwards.
	beforeVerifyingPermits
)

// mayStartPods is false for a commit that ends the workflow, or that only stamps it. Nothing rests on the pods that those list.
func (at commitPoint) mayStartPods() bool { return at != toAbort && at != beforeVerifyingPermits }

// sizeLimitApplies is false for a commit that is the last resort, or that changes nothing. Those are tried whatever their size.
func (at commitPoint) sizeLimitApplies() bool { return at != toAbort && at != beforeVerifyingPermits }

var errListingLost = errors.New("metadata.annotations: " + api.AnnotationStarting +
	" was removed or changed as the workflow was written, probably by an admission webhook. No pod can start without it")

// A committer writes the workflow.
type committer struct {
	api   store.API
	env   Environment
	owner identity
	codec codec
	// record goes along with each commit.
	record *record
	// These are told how each commit went.
	view      *view
	refusals  *refusal.Log
	rateLimit *commitRateLimit
	drafts    drafts
	observer  *observe.Workflow
	watchLag  *observe.WatchLag
}

// needed reports whether there is reason to commit at that point.
func (c *committer) needed(w *loaded, at commitPoint) bool {
	stamped := c.owner.stamp.IsOn(w.snapshot)
	switch at {
	case afterDeciding:
		// A new owner must stamp the workflow before its first action on a pod, even if nothing has changed.
		action := func(p *corev1.Pod) fence.Action { return w.index.Action(p, c.owner.label, c.view.now) }
		return w.edited() || w.needsCheckpoint || w.wf.Labels[api.LabelShard] != c.owner.label || !stamped && c.view.AnyWrites(action)
	case beforeDeletion:
		return w.edited() || !stamped
	case beforeVerifyingPermits:
		return !stamped
	}
	return true
}

// commit stores the workflow if that is needed, on the condition that it is still the version that was loaded. It lists
// the pods that were created for it, and then empties created. After an error, w must not be used again.
func (c *committer) commit(ctx context.Context, w *loaded, at commitPoint, created map[string]*corev1.Pod) error {
	if !c.needed(w, at) {
		return nil
	}
	listing := w.index.ListForCommit(created, c.view.Pods)
	c.stamp(w, listing)
	c.record.write(w)
	if err := fitAnnotations(w.wf); err != nil {
		return fatalError{err}
	}
	encoding, err := c.codec.encode(ctx, w)
	if err == nil && encoding.Oversize() != nil && removeRecord(w.wf) {
		c.record.givenUp = true
		encoding, err = c.codec.encode(ctx, w)
	}
	if err != nil {
		return err
	}
	if err := encoding.Oversize(); err != nil && at.sizeLimitApplies() && (!w.endingForSize || !encoding.FitsToEnd()) {
		return fatalError{err}
	}

	stored, err := c.api.PutWorkflow(ctx, c.view.key, encoding.JSON)
	if c.record.suspect(err) && removeRecord(w.wf) {
		if encoding, err = c.codec.encode(ctx, w); err != nil {
			return err
		}
		if stored, err = c.api.PutWorkflow(ctx, c.view.key, encoding.JSON); err == nil {
			c.record.blame()
		}
	}
	if err != nil {
		return c.failed(w, err)
	}
	c.landed(ctx, w, stored, encoding.Size)
	if len(created) > 0 {
		c.rateLimit.afterStart()
	}
	clear(created)
	if at.mayStartPods() && listing != "" && stored.Annotations[api.AnnotationStarting] != listing {
		return fatalError{errListingLost}
	}
	return nil
}

// stamp sets the metadata that every commit carries. All of it comes from memory, so a client's change to it is undone.
func (c *committer) stamp(w *loaded, listing string) {
	meta, stamp := &w.wf.ObjectMeta, c.owner.stamp.OnWorkflow()
	// The checkpoint goes first, as it reads the old stamp.
	metav1.SetMetaDataAnnotation(meta, api.AnnotationCheckpoint, history.Checkpoint(w.wf, w.engine.Steps(), stamp, w.edited()))
	metav1.SetMetaDataLabel(meta, api.LabelShard, c.owner.label)
	meta.Annotations[api.AnnotationFence] = stamp
	meta.Annotations[api.AnnotationReplica] = c.owner.replica
	setOrRemove(meta.Annotations, api.AnnotationStarting, listing)
	delete(meta.Annotations, api.AnnotationRestored)
	delete(meta.Annotations, marks.AnnotationWaiting)
	delete(meta.Annotations, marks.AnnotationReturned)
	if history.Restored(w.snapshot) && !fence.Finished(w.wf) {
		meta.Annotations[api.AnnotationRestored] = string(meta.UID)
	}
	for key, value := range c.observer.Trace().Annotations() {
		setOrRemove(meta.Annotations, key, value)
	}
}

func setOrRemove(annotations map[string]string, key, value string) {
	if value == "" {
		delete(annotations, key)
	} else {
		annotations[key] = value
	}
}

func (c *committer) failed(w *loaded, err error) error {
	c.view.markWorkflowStale()
	c.refusals.Add(refusal.Write{Kind: statustext.CannotWriteWorkflow, Version: w.snapshot.ResourceVersion}, err)
	if apierrors.IsConflict(err) {
		metrics.Commits.Inc("conflict")
	} else {
		metrics.Commits.Inc("error")
	}
	err = fmt.Errorf("writing the workflow: %w", err)
	if store.Permanent(err) {
		return fatalError{err}
	}
	return err
}

func (c *committer) landed(ctx context.Context, w *loaded, stored *store.Object, size int) {
	events := w.committed(stored)
	c.view.committed(stored)
	clear(c.drafts)
	c.record.refusals = 0
	c.refusals.Landed(statustext.CannotWriteWorkflow)
	c.rateLimit.afterCommit(size, c.env.Now())

	metrics.Commits.Inc("stored")
	c.watchLag.Committed(stored, c.env.Now())
	c.observer.Stored(stored, w.index, w.engine.OpenPods)
	if len(events) > 0 {
		c.env.Publish(c.view.key, events)
	}
	if fence.Finished(w.wf) {
		c.observer.Log(ctx, slog.LevelInfo, "Workflow finished", "phase", w.wf.Status.Phase)
	}
}

// label patches one label, on a workflow that is not this shard's to run. It is no commit: it stamps nothing, and lists no pod.
func (c *committer) label(ctx context.Context, wf *store.Object, label, value string) error {
	err := c.api.LabelWorkflow(ctx, wf, label, value)
	c.refusals.Add(refusal.Write{Kind: statustext.CannotWriteWorkflow, Version: wf.ResourceVersion}, err)
	return err
}

var (
	// optionalAnnotations are those of ours that nothing depends on.
	optionalAnnotations = slices.Concat(tracing.AnnotationKeys, []string{api.AnnotationReplica})
	// endingAnnotations are those that a finished workflow can do without, in the order in which they are given up.
	endingAnnotations = slices.Concat(optionalAnnotations, []string{
		api.AnnotationRestored, api.AnnotationCheckpoint, api.AnnotationStarting, api.AnnotationFence, api.AnnotationFinished,
	})
)

// fitAnnotations removes as many of our annotations as it must and may, and fails if the rest are still too large.
func fitAnnotations(wf *api.Workflow) error {
	spare := optionalAnnotations
	if fence.Finished(wf) {
		spare = endingAnnotations
	}
	for _, key := range spare {
		if pod.AnnotationRoom(wf.Annotations) >= 0 {
			return nil
		}
		delete(wf.Annotations, key)
	}
	if over := -pod.AnnotationRoom(wf.Annotations); over > 0 {
		return fmt.Errorf("metadata.annotations: with the controller's own, they would be %d bytes over Kubernetes' limit of %d. "+
			"Leave %d bytes free; `kubectl create` does not add the copy of the workflow that `kubectl apply` does",
			over, validation.TotalAnnotationSizeLimitB, fence.AnnotationReserve)
	}
	return nil
}

// A commit costs the API server in proportion to the workflow's size, and a reconcile costs the replica in proportion to
// its pods. So a large workflow is not reconciled for a while after each, and its changes pile up for the next. That
// keeps the cost of a fan-out of n near n, and not n squared.
const (
	unlimitedSize = 32 << 10
	delayPerMiB   = 500 * time.Millisecond
	unlimitedPods = 64
	delayPerPod   = 50 * time.Microsecond
	maxDelay      = 2 * time.Second
	// skipsPerStart allows for the commit of a step's result, and that of a grant which could not go with it.
	skipsPerStart = 2
)

// commitRateLimit says until when a workflow is not reconciled, unless a client writes it or the wait is skipped.
type commitRateLimit struct {
	until time.Time
	// skips is how many more waits may be skipped. Only a commit that starts pods earns any, so a workflow that runs
	// none is held to the rate, and one that does is held to that of its pods.
	skips int
}

func (l *commitRateLimit) afterStart() { l.skips = skipsPerStart }

// skip ends the wait if none of the workflow's pods may still run, since no other result could join the commit.
// It reports whether it has.
func (l *commitRateLimit) skip(cache *store.Cache, key store.Key) bool {
	if l.skips == 0 {
		return false
	}
	for _, cached := range cache.View(key).Pods {
		if pod.StepLive(cached.Pod) {
			return false
		}
	}
	l.until, l.skips = time.Time{}, l.skips-1
	return true
}

func (l *commitRateLimit) afterCommit(size int, now time.Time) {
	l.until = now.Add(min(time.Duration(max(0, size-unlimitedSize))*delayPerMiB>>20, maxDelay))
}

func (l *commitRateLimit) afterReconcile(pods int, began time.Time) {
	if pods <= unlimitedPods {
		return
	}
	l.skips = 0 // To look at so many pods for each event would cost what the wait saves.
	if until := began.Add(min(time.Duration(pods-unlimitedPods)*delayPerPod, maxDelay)); until.After(l.until) {
		l.until = until
	}
}
