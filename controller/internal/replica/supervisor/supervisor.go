// Package supervisor keeps a reconcile that hangs or panics, which is always a bug, from harming other objects.
//
// Package watchdog finds the hang, and this package acts on it. Suppose that the reconcile of a workflow loops for ever.
// [Supervisor.Run] returns without it, so the worker is free again. The supervisor logs the stack, sends an Event, and labels the
// workflow. Any replica that then owns the workflow sees the label, and ends it in Error without reading what the first hung on.
package supervisor

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/replica/events"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// ReasonHung is the reason of the Event about a reconcile that has hung.
	ReasonHung = "PassHung"
	// labelTimeout is how long a replica tries to label an object whose reconcile has hung. It outlasts the restart that normally follows.
	labelTimeout = 5 * time.Minute
	// bugPause is how long an object is left alone after its reconcile has panicked, or while too many of them are hanging.
	bugPause = time.Minute
)

// A Loop is one of the replica's kinds of reconcile, and says what to do when one of them hangs.
type Loop struct {
	// Queue names the loop in metrics and in the log.
	Queue string
	// label tells every replica of the hang, and consequence tells the user what follows from it.
	label, consequence string
	// retries is how many more reconciles of an object may start on this replica while one hangs.
	retries int
}

const (
	cronStops    = "The CronWorkflow starts nothing until the label " + api.LabelHung + " is removed."
	cleanUpStops = "The workflow is not archived or deleted, nor are its artifacts, until the label " +
		api.LabelCleanUpHung + " is removed."
)

// The loops. Only Workflows has a retry, which ends the workflow and stops its pods.
var (
	Workflows     = Loop{metrics.WorkflowQueue, api.LabelHung, "The workflow ends in Error, unless it has finished.", 1}
	CronWorkflows = Loop{metrics.CronQueue, api.LabelHung, cronStops, 0}
	Traces        = Loop{"traces", api.LabelHung, "Its trace may be incomplete.", 0}
	TTL           = Loop{metrics.CleanUpQueue, api.LabelCleanUpHung, cleanUpStops, 0}
	ArtifactGC    = Loop{metrics.ArtifactQueue, api.LabelCleanUpHung, cleanUpStops, 0}
)

// A Reconcile works on one object, and returns when it is next due.
type Reconcile func(context.Context, store.Key) (next time.Time)

// A Supervisor runs reconciles under a watchdog.
type Supervisor struct {
	Watchdog *watchdog.Watchdog
	API      store.Objects
	Events   *events.Sender
	Log      *slog.Logger
}

// Hangs returns how many reconciles of an object are hanging on this replica, from any term.
func (s Supervisor) Hangs(loop Loop, key store.Key) int {
	return s.Watchdog.Hung(watchdog.Subject{Queue: loop.Queue, Key: key})
}

// Run calls reconcile, and returns when the object is next due. If reconcile hangs, Run returns without it.
func (s Supervisor) Run(ctx context.Context, loop Loop, key store.Key, reconcile Reconcile) (next time.Time, hung bool) {
	next, hang := s.Watchdog.Run(ctx, watchdog.Subject{Queue: loop.Queue, Key: key}, func(ctx context.Context) (next time.Time) {
		if s.Hangs(loop, key) > loop.retries {
			return time.Now().Add(bugPause)
		}
		defer func() {
			if value := recover(); value != nil {
				metrics.Errors.Inc(metrics.OperationPanic)
				s.logFor(loop, key).Error("Reconcile panicked", "error", value, "stack", string(debug.Stack()))
				next = time.Now().Add(bugPause)
			}
		}()
		return reconcile(ctx, key)
	})
	if hang == nil {
		return next, false
	}
	metrics.HungPasses.Inc()
	go s.announceHang(loop, key, hang)
	return time.Now(), true
}

func (s Supervisor) logFor(loop Loop, key store.Key) *slog.Logger {
	logKey := "workflow"
	if loop == CronWorkflows {
		logKey = "cronWorkflow"
	}
	return s.Log.With("namespace", key.Namespace, logKey, key.Name, "queue", loop.Queue)
}

// announceHang logs the hang, sends an Event and labels the object. It outlasts the term: if it did not,
// replicas that keep handing a shard over could each hang on the same object in turn.
func (s Supervisor) announceHang(loop Loop, key store.Key, hang *watchdog.Hang) {
	log := s.logFor(loop, key)
	if hang.Bystander {
		log.Error("Reconcile hung on something that all reconciles share", "stack", hang.Stack)
		return
	}
	log.Error("Reconcile hung", "stack", hang.Stack)
	if key.Name == "" {
		return // It was a task of the whole shard, so there is no object to label.
	}
	kind, resource := api.KindWorkflow, store.Workflows
	if loop == CronWorkflows {
		kind, resource = api.KindCronWorkflow, store.CronWorkflows
	}
	message := "The controller hung on this " + kind + ", which is a bug, and has logged where. " + loop.consequence
	s.Events.Announce(events.About(kind, key), corev1.EventTypeWarning, ReasonHung, message)

	change := store.Change{Labels: map[string]*string{loop.label: new(string(key.UID))}}
	if loop == CronWorkflows {
		// A labelled CronWorkflow is never reconciled, so nothing else would put the cause in its status.
		change.Status = api.Status{Conditions: []api.Condition{{Type: "SpecError", Status: metav1.ConditionTrue, Message: message}}}
	}
	ctx, cancel := context.WithTimeout(context.Background(), labelTimeout)
	defer cancel()
	informer.Backoff.Retry(ctx, func() bool {
		// Like a user's terminate, this write needs no fence: only the shard's owner acts on it.
		_, err := s.API.Patch(ctx, resource, key, change)
		if err == nil || s.isGone(ctx, resource, key) {
			return true
		}
		log.Warn("Cannot label an object whose reconcile hung", "error", err)
		return false
	})
}

func (s Supervisor) isGone(ctx context.Context, resource store.Resource, key store.Key) bool {
	o, err := s.API.Get(ctx, resource, key.Namespace, key.Name)
	return apierrors.IsNotFound(err) || err == nil && o.UID != key.UID
}
