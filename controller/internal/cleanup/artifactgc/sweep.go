package artifactgc

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// A pod is looked at less often as it ages.
	firstPoll = 500 * time.Millisecond
	lastPoll  = 30 * time.Second
	// So is a workflow whose requests fail, or whose finalizer has to stay.
	firstRetry = 5 * time.Second
	lastRetry  = 5 * time.Minute
	// agePerPause is the ratio of an age to the pause that it earns.
	agePerPause = 5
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

// Concerns reports whether a finished workflow needs a Reconcile. Its metadata is enough.
func Concerns(wf *store.Object) bool {
	// The garbage collector would delete or orphan the pods, so it goes first.
	dissolving := wf.DeletionTimestamp != nil && slices.ContainsFunc(wf.Finalizers, func(name string) bool {
		return name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents
	})
	return slices.Contains(wf.Finalizers, api.FinalizerArtifactGC) && wf.Labels[api.LabelCompleted] == "true" && !dissolving
}

// Reconcile takes a workflow one step on, and returns when to call it again; the zero time means on its next change.
func (s *Controller) Reconcile(ctx context.Context, key store.Key) time.Time {
	if s.Config().Switches.KeepArtifacts {
		return time.Time{}
	}
	object, err := s.API.Get(ctx, store.Workflows, key.Namespace, key.Name)
	if apierrors.IsNotFound(err) || err == nil && (object.UID != key.UID || !Concerns(object)) {
		return time.Time{}
	} else if err != nil {
		s.logFailure(ctx, key, err)
		return s.Now().Add(firstRetry)
	}

	p := s.newPass(object)
	pause, err := p.advance(ctx)
	failed := err != nil && !lostRace(err)
	if failed || p.stuck {
		// Nothing tells a workflow that is already being deleted that its namespace is too, so this is asked again and again.
		if object.DeletionTimestamp != nil && s.namespaceTerminating(ctx, key) {
			err = s.newPass(object).release(ctx)
		}
		pause = cmp.Or(pause, s.pauseAfter(p.dueSince(), firstRetry, lastRetry))
	}
	switch {
	case lostRace(err):
		pause = firstPoll
	case err != nil:
		s.logFailure(ctx, key, err)
		s.announce(ctx, key, err)
	case pause == 0:
		return time.Time{}
	}
	return s.Now().Add(pause)
}

func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

func (s *Controller) namespaceTerminating(ctx context.Context, key store.Key) bool {
	terminating, _ := s.API.NamespaceTerminating(ctx, key.Namespace) // If that cannot be told now, it is asked again.
	return terminating
}

// pauseAfter returns a pause that grows with the time since a moment.
func (s *Controller) pauseAfter(moment time.Time, least, most time.Duration) time.Duration {
	return min(max(s.Now().Sub(moment)/agePerPause, least), most)
}

func (s *Controller) logFailure(ctx context.Context, key store.Key, err error) {
	if ctx.Err() == nil {
		s.Log.WarnContext(ctx, "Deleting artifacts will be tried again", "namespace", key.Namespace, "workflow", key.Name, "error", err)
	}
}

func (s *Controller) announce(ctx context.Context, key store.Key, err error) {
	if ctx.Err() == nil && s.Announce != nil {
		about := corev1.ObjectReference{APIVersion: api.APIVersion, Kind: api.KindWorkflow, Namespace: key.Namespace, Name: key.Name, UID: key.UID}
		s.Announce(about, corev1.EventTypeWarning, reasonFailed, failedPrefix+store.Cause(err))
	}
}
