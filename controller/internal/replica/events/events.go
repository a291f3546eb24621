// Package events sends a replica's Kubernetes Events in the background.
//
// Events are advisory, so no reconcile ever waits for one. Only a few of each namespace are in flight, so a busy API server
// spends its time on the workflows, and a namespace whose Events are slow holds up no other.
//
// A workflow's own Events are sent in order, and so are those of its nodes. The former overtake the latter.
// If too many are queued, those of the lowest rank are dropped.
//
// client-go's recorder is not used, since it would merge or drop most of a workflow's Events, which all name one object.
package events

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/shard"
)

const (
	// MaxQueued bounds the Events that wait to be sent.
	MaxQueued = 8192
	// MaxBehind is how many Events of a namespace may wait before those that only tell of progress are left out.
	// Argo drops every Event from there on.
	MaxBehind = 1000
	// maxInFlight lets 64 namespaces use all of their lanes.
	maxInFlight = 64 * lanesPerNamespace
	// A replica that stops tries for flushAllFor to send all that is queued, and then for flushRestFor to send what matters most.
	flushAllFor, flushRestFor = time.Second, 4 * time.Second
	// maxTries is how many writes it takes for the default write timeout to grow past the API server's own.
	maxTries = 3
	// dropWarningEvery keeps a flood of Events from becoming a flood of warnings.
	dropWarningEvery = 10 * time.Second
)

// A Sender queues Events, and sends them while Run runs.
type Sender struct {
	client   *kubeclient.Client
	replica  string
	log      *slog.Logger
	backlog  *fairBacklog[*entry]
	warnings rate.Sometimes
}

// NewSender returns a Sender that signs its Events with the replica's name.
func NewSender(client *kubeclient.Client, replica string, log *slog.Logger) *Sender {
	return &Sender{
		client: client, replica: replica, log: log,
		backlog: newFairBacklog[*entry](MaxQueued), warnings: rate.Sometimes{Interval: dropWarningEvery},
	}
}

// About refers to a workflow or a CronWorkflow.
func About(kind string, key store.Key) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: api.APIVersion, Kind: kind, Namespace: key.Namespace, Name: key.Name, UID: key.UID}
}

// Publish queues those of a workflow's events that the settings ask for.
func (s *Sender) Publish(workflow store.Key, all []reconciler.Event, cfg *config.Config) {
	for _, event := range all {
		// If the workflow cannot be written, only an Event can tell of that, so no setting turns a refusal off.
		refusal := event.Node == nil && event.Reason == api.ReasonWriteRefused
		enabled := event.Node == nil && cfg.WorkflowEvents.Enabled || event.Node != nil && cfg.NodeEvents.Enabled
		onPod := event.PodName != "" && (refusal || enabled && cfg.NodeEvents.SendAsPod)
		if refusal || enabled && !onPod {
			s.enqueue(workflow.UID, rankOf(event), entryOf(event, About(api.KindWorkflow, workflow), event.Annotations))
		}
		if onPod {
			annotations := map[string]string{
				"workflows.argoproj.io/workflow-name": workflow.Name,
				"workflows.argoproj.io/workflow-uid":  string(workflow.UID),
			}
			maps.Copy(annotations, event.Annotations)
			pod := corev1.ObjectReference{
				APIVersion: "v1", Kind: "Pod", Namespace: workflow.Namespace, Name: event.PodName, UID: event.PodUID,
			}
			s.enqueue(workflow.UID, rankOf(event), entryOf(event, pod, annotations))
		}
	}
}

// Announce queues an Event about an object of any kind, whatever the settings.
func (s *Sender) Announce(about corev1.ObjectReference, eventType, reason, message string) {
	s.enqueue(about.UID, urgent, entry{about: about, eventType: eventType, reason: reason, message: message})
}

// AnnounceRefusal queues an Event which says that the API server keeps refusing to change that version of a workflow.
func (s *Sender) AnnounceRefusal(workflow store.Key, resourceVersion, message string) {
	s.enqueue(workflow.UID, urgent, entry{
		about: About(api.KindWorkflow, workflow), eventType: corev1.EventTypeWarning, reason: api.ReasonWriteRefused, message: message,
		annotations: map[string]string{api.AnnotationRefusedVersion: resourceVersion},
	})
}

// enqueue takes the object that decides the Event's lane, which for a pod is its workflow.
func (s *Sender) enqueue(owner types.UID, r rank, e entry) {
	namespace := e.about.Namespace
	if r == progress && s.backlog.waiting(namespace) >= MaxBehind {
		metrics.EventsDropped.Inc(metrics.Behind)
		return
	}
	e.at = metav1.Now()
	if loser, dropped := s.backlog.add(place{namespace, shard.Of(string(owner), lanesPerNamespace), r}, &e); dropped {
		metrics.EventsDropped.Inc(metrics.BacklogFull)
		s.warnings.Do(func() {
			s.log.Warn("Events are being dropped, as the API server or a webhook takes them too slowly", "namespace", loser)
		})
	}
}

// Run sends the queued Events until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	var senders errgroup.Group
	senders.SetLimit(maxInFlight)
	for ctx.Err() == nil {
		e, from, ok := s.backlog.take()
		if !ok {
			sleep.Until(ctx, s.backlog.filled)
			continue
		}
		senders.Go(func() error {
			defer s.backlog.done(from)
			s.send(ctx, e)
			return nil
		})
	}
	_ = senders.Wait()
}

// Flush waits a few seconds for Run to send what is queued. If there is much, it gives up all but the urgent Events and the failures.
func (s *Sender) Flush(ctx context.Context) {
	if s.awaitIdle(ctx, flushAllFor) {
		return
	}
	for range s.backlog.dropBelow(failure) {
		metrics.EventsDropped.Inc(metrics.Behind)
	}
	if !s.awaitIdle(ctx, flushRestFor) {
		s.log.Warn("Stopping before all Events have been sent")
	}
}

func (s *Sender) awaitIdle(ctx context.Context, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for !s.backlog.idle() {
		if !sleep.Until(ctx, s.backlog.emptied) {
			return false
		}
	}
	return true
}

// send repeats a write that times out, since the next one is given longer. The Event's name keeps it from being stored twice.
func (s *Sender) send(ctx context.Context, e *entry) {
	object := e.object(s.replica)
	var err error
	for range maxTries {
		// The typed client would decode the reply, which is of no use.
		err = s.client.Core.Post().Namespace(object.Namespace).Resource("events").Body(object).Do(ctx).Error()
		if !errors.Is(err, context.DeadlineExceeded) {
			break
		}
	}
	if err != nil && !apierrors.IsAlreadyExists(err) && ctx.Err() == nil {
		metrics.EventsDropped.Inc(metrics.WriteFailed)
		s.log.Debug("Event not sent", "namespace", object.Namespace, "reason", e.reason, "error", err)
	}
}
