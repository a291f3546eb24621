package host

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
	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// reasonHung is that of the Event about a pass that has hung.
	reasonHung = "PassHung"
	// labelTimeout is how long a replica tries to label an object whose pass has hung. It outlasts the restart that normally follows.
	labelTimeout = 5 * time.Minute
	// bugPause is how long an object rests after its pass has panicked, or while it may have no more.
	bugPause = time.Minute
)

// A passKind is one of the loops that make passes, and what is done when one of them hangs.
type passKind struct {
	queue    string
	resource store.Resource
	// kind names the object in an Event, and logKey in the log.
	kind, logKey string
	// label tells every replica of the hang, and consequence tells the user what follows from it.
	label, consequence string
	// tries is how many passes over one object may hang on one replica.
	tries int
}

const cleanUpStops = "The workflow is not archived or deleted, nor are its artifacts, until the label " + api.LabelCleanUpHung + " is removed."

var (
	// A workflow's second try ends it and stops its pods, and reads none of what the first hung on.
	workflowPasses = passKind{metrics.WorkflowQueue, store.Workflows, api.KindWorkflow, "workflow", api.LabelHung, "The workflow ends in Error, unless it has finished.", 2}
	cronPasses     = passKind{
		metrics.CronQueue, store.CronWorkflows, api.KindCronWorkflow, "cronWorkflow", api.LabelHung,
		"The CronWorkflow starts nothing until the label " + api.LabelHung + " is removed.", 1,
	}
	retracePasses  = passKind{"traces", store.Workflows, api.KindWorkflow, "workflow", api.LabelHung, "Its trace may be incomplete.", 1}
	cleanUpPasses  = passKind{metrics.CleanUpQueue, store.Workflows, api.KindWorkflow, "workflow", api.LabelCleanUpHung, cleanUpStops, 1}
	artifactPasses = passKind{metrics.ArtifactQueue, store.Workflows, api.KindWorkflow, "workflow", api.LabelCleanUpHung, cleanUpStops, 1}
)

// supervisor makes the passes of one kind, and keeps one that hangs or panics from harming the rest.
type supervisor struct {
	passKind
	watchdog *watchdog.Watchdog
	api      store.Objects
	events   *events
	log      *slog.Logger
}

func (h *Host) supervise(kind passKind, log *slog.Logger) supervisor {
	return supervisor{kind, h.options.Watchdog, h.kube, h.env.events, log}
}

// hangs returns how many passes over an object have hung on this replica, in any term.
func (s supervisor) hangs(key store.Key) int {
	return s.watchdog.Hung(watchdog.Subject{Queue: s.queue, Key: key})
}

// run makes one pass, and returns when the next is due. If it hangs, run reports it and returns without it.
func (s supervisor) run(ctx context.Context, key store.Key, pass func(context.Context, store.Key) time.Time) (next time.Time, hung bool) {
	next, hang := s.watchdog.Run(ctx, watchdog.Subject{Queue: s.queue, Key: key}, func(ctx context.Context) (next time.Time) {
		if s.hangs(key) >= s.tries {
			return time.Now().Add(bugPause)
		}
		defer func() {
			if value := recover(); value != nil {
				metrics.Errors.Inc(metrics.OperationPanic)
				s.logFor(key).Error("Pass panicked", "error", value, "stack", string(debug.Stack()))
				next = time.Now().Add(bugPause)
			}
		}()
		return pass(ctx, key)
	})
	if hang == nil {
		return next, false
	}
	metrics.HungPasses.Inc()
	go s.report(key, hang)
	return time.Now(), true
}

func (s supervisor) logFor(key store.Key) *slog.Logger {
	return s.log.With("namespace", key.Namespace, s.logKey, key.Name, "queue", s.queue)
}

// report outlasts the term. If it did not, replicas that keep handing a shard on could each hang in turn.
func (s supervisor) report(key store.Key, hang *watchdog.Hang) {
	log := s.logFor(key)
	if hang.Bystander {
		log.Error("Pass hung on something that all passes share", "stack", hang.Stack)
		return
	}
	log.Error("Pass hung", "stack", hang.Stack)
	if key.Name == "" {
		return
	}
	message := "The controller hung on this " + s.kind + ", which is a bug, and has logged where. " + s.consequence
	about := corev1.ObjectReference{APIVersion: api.APIVersion, Kind: s.kind, Namespace: key.Namespace, Name: key.Name, UID: key.UID}
	s.events.announce(about, corev1.EventTypeWarning, reasonHung, message)

	ctx, cancel := context.WithTimeout(context.Background(), labelTimeout)
	defer cancel()
	_ = relistBackOff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := s.mark(ctx, key, message)
		if err != nil {
			log.Warn("Cannot label an object whose pass hung", "error", err)
		}
		return err == nil, nil
	})
}

// mark labels the object, unless it is gone. Like a client's terminate this needs no fence: the shard's owner acts on it.
func (s supervisor) mark(ctx context.Context, key store.Key, message string) error {
	change := store.Change{Labels: map[string]*string{s.label: new(string(key.UID))}}
	if s.resource == store.CronWorkflows {
		// No pass will run to show it.
		change.Status = api.Status{Conditions: []api.Condition{{Type: "SpecError", Status: metav1.ConditionTrue, Message: message}}}
	}
	_, err := s.api.Patch(ctx, s.resource, key, change)
	if err == nil {
		return nil
	}
	if o, unread := s.api.Get(ctx, s.resource, key.Namespace, key.Name); apierrors.IsNotFound(unread) || unread == nil && o.UID != key.UID {
		return nil
	}
	return err
}
