package artifactgc

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// A pod is polled less often as it ages, within these bounds.
	firstPoll = 500 * time.Millisecond
	lastPoll  = 30 * time.Second
	// A workflow whose requests fail, or whose finalizer has to stay, is tried again less often as it ages, within these.
	firstRetry = 5 * time.Second
	lastRetry  = 5 * time.Minute
	// agePerDelay sets how fast: what is 10 s old is looked at again in 2 s. An age needs no memory, so it survives a hand-over.
	agePerDelay = 5
)

// reasonFailed is that of the Event for a failure that cannot be written in the workflow.
const reasonFailed = "ArtifactGCFailed"

// Controller deletes artifacts. Reconcile may be called concurrently, for different workflows.
type Controller struct {
	API      store.API
	Offloads store.Offloads
	Config   func() *config.Config
	Now      func() time.Time
	// Announce sends an Event, unless it is nil.
	Announce func(about corev1.ObjectReference, kind, reason, message string)
	Log      *slog.Logger
}

// NeedsReconcile reports whether a finished workflow needs a Reconcile. Its metadata is enough.
func NeedsReconcile(wf *store.Object) bool {
	// During a foreground or orphan deletion, Kubernetes' garbage collector would delete or orphan our pods. So it goes first.
	return slices.Contains(wf.Finalizers, api.FinalizerArtifactGC) && wf.Labels[api.LabelCompleted] == "true" && !wf.Dissolving()
}

// Reconcile takes a workflow's artifact GC one stage further. It returns when to call it again,
// or the zero time to wait for the workflow's next change.
func (c *Controller) Reconcile(ctx context.Context, key store.Key) time.Time {
	if c.Config().Switches.KeepArtifacts {
		return time.Time{}
	}
	object, err := store.GetWorkflow(ctx, c.API, key)
	if err != nil {
		c.logFailure(ctx, key, err)
		return c.Now().Add(firstRetry)
	}
	if object == nil || !NeedsReconcile(object) {
		return time.Time{}
	}

	r := c.newReconcile(object)
	delay, err := r.run(ctx)
	failed := err != nil && !lostRace(err)
	if failed || r.blocked && object.DeletionTimestamp != nil {
		// A workflow that is already being deleted does not change when its namespace is, so that has to be polled for.
		if object.DeletionTimestamp != nil && c.namespaceTerminating(ctx, key) {
			err = c.newReconcile(object).removeFinalizer(ctx)
		}
		delay = cmp.Or(delay, c.delaySince(r.dueSince(), firstRetry, lastRetry))
	}
	switch {
	case lostRace(err):
		delay = firstPoll
	case err != nil:
		c.logFailure(ctx, key, err)
		if ctx.Err() == nil && c.Announce != nil {
			about := corev1.ObjectReference{
				APIVersion: api.APIVersion, Kind: api.KindWorkflow, Namespace: key.Namespace, Name: key.Name, UID: key.UID,
			}
			c.Announce(about, corev1.EventTypeWarning, reasonFailed, failedPrefix+store.Cause(err))
		}
	case delay == 0:
		return time.Time{}
	}
	return c.Now().Add(delay)
}

// lostRace reports whether a write failed only because somebody else, such as another replica, acted first.
func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

func (c *Controller) namespaceTerminating(ctx context.Context, key store.Key) bool {
	terminating, _ := c.API.NamespaceTerminating(ctx, key.Namespace) // If that cannot be told now, it is asked again.
	return terminating
}

// delaySince returns a delay that grows with the time since a moment.
func (c *Controller) delaySince(moment time.Time, least, most time.Duration) time.Duration {
	return min(max(c.Now().Sub(moment)/agePerDelay, least), most)
}

func (c *Controller) logFailure(ctx context.Context, key store.Key, err error) {
	if ctx.Err() == nil {
		c.Log.WarnContext(ctx, "Deleting artifacts will be tried again", "namespace", key.Namespace, "workflow", key.Name, "error", err)
	}
}
