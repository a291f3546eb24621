package sweep

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/plan"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// A pod is looked at less often as it ages.
	firstPoll = 500 * time.Millisecond
	lastPoll  = 30 * time.Second
	// retryPause follows a request that failed.
	retryPause = 5 * time.Second
)

// Sweeper deletes artifacts. Reconcile may be called concurrently, for different workflows.
type Sweeper struct {
	API      store.API
	Offloads store.Offloads
	Config   func() *config.Config
	Now      func() time.Time
	Log      *slog.Logger
}

// Concerns reports whether a finished workflow needs a Reconcile. Its metadata is enough.
func Concerns(wf *store.Object) bool {
	// The garbage collector would take the pods away, so it goes first.
	dissolving := wf.DeletionTimestamp != nil && slices.Contains(wf.Finalizers, metav1.FinalizerDeleteDependents)
	return slices.Contains(wf.Finalizers, api.FinalizerArtifactGC) && wf.Labels[api.LabelCompleted] == "true" && !dissolving
}

// Reconcile takes a workflow one step on, and returns when to call it again; the zero time means on its next change.
func (s *Sweeper) Reconcile(ctx context.Context, key store.Key) time.Time {
	pause, err := s.reconcile(ctx, key)
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), apierrors.IsAlreadyExists(err):
		pause = firstPoll
	case err != nil && ctx.Err() == nil:
		s.Log.WarnContext(ctx, "Deleting artifacts will be tried again", "namespace", key.Namespace, "workflow", key.Name, "error", err)
		pause = retryPause
	case pause == 0:
		return time.Time{}
	}
	return s.Now().Add(pause)
}

func (s *Sweeper) reconcile(ctx context.Context, key store.Key) (time.Duration, error) {
	object, err := s.API.Get(ctx, store.Workflows, key.Namespace, key.Name)
	if apierrors.IsNotFound(err) || err == nil && (object.UID != key.UID || !Concerns(object)) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	p := &pass{Sweeper: s, key: key, doc: store.Decode(object)}
	if version := p.doc.Workflow.Status.OffloadNodeStatusVersion; version != "" {
		nodes, err := s.Offloads.LoadNodes(ctx, key, version)
		if err != nil {
			return 0, fmt.Errorf("reading offloaded nodes: %w", err)
		}
		p.offloaded = true
		p.doc.Restore(nodes)
	}
	p.run = newRun(p.doc.Workflow)
	status := cmp.Or(p.Status.ArtifactGCStatus, &storage.GCStatus{})
	if p.Status.ArtifactGCStatus = status; status.PodsRecouped == nil {
		status.PodsRecouped = map[string]bool{}
	}
	if s.Config().TemplateReferencing != "" && plan.StatusIsSubmitted(p.Workflow) {
		return 0, p.decline(ctx)
	}
	if p.doc.Damage != nil {
		return 0, p.giveUp(ctx, fmt.Errorf("the workflow's status cannot be read: %w", p.doc.Damage))
	}
	if b := p.next(); b != nil {
		return p.advance(ctx, b)
	}
	return 0, p.conclude(ctx)
}
