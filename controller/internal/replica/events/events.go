// Package events sends a replica's Kubernetes Events in the background.
//
// Events are advisory, so nothing ever waits for one, and they are dropped if too many are queued. Those of one
// namespace are sent in order, and a namespace whose Events are slow holds up no other.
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
	"k8s.io/client-go/tools/record/util"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// MaxQueued bounds the Events that wait to be sent.
	MaxQueued = 8192
	// maxInFlight is how many namespaces may have an Event in flight. Each has one at a time, which keeps their order.
	maxInFlight = 64
	// maxTries is how many writes it takes for the default write timeout to grow past the API server's own.
	maxTries = 3
	// dropWarningEvery keeps a flood of Events from becoming a flood of warnings.
	dropWarningEvery = 10 * time.Second
	// component is the source that Argo's UI and users' alerts select by.
	component = "workflow-controller"
)

// A Sender queues Events, and sends them while Run runs.
type Sender struct {
	client   *kubeclient.Client
	replica  string
	log      *slog.Logger
	backlog  *fairBacklog[*corev1.Event]
	warnings rate.Sometimes
}

// NewSender returns a Sender that signs its Events with the replica's name.
func NewSender(client *kubeclient.Client, replica string, log *slog.Logger) *Sender {
	return &Sender{
		client: client, replica: replica, log: log,
		backlog: newFairBacklog[*corev1.Event](MaxQueued), warnings: rate.Sometimes{Interval: dropWarningEvery},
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
			s.enqueue(About(api.KindWorkflow, workflow), event.Type, event.Reason, event.Message, event.Annotations)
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
			s.enqueue(pod, event.Type, event.Reason, event.Message, annotations)
		}
	}
}

// Announce queues an Event about an object of any kind, whatever the settings.
func (s *Sender) Announce(about corev1.ObjectReference, eventType, reason, message string) {
	s.enqueue(about, eventType, reason, message, nil)
}

// AnnounceRefusal queues an Event which says that the API server keeps refusing to change that version of a workflow.
func (s *Sender) AnnounceRefusal(workflow store.Key, resourceVersion, message string) {
	annotations := map[string]string{api.AnnotationRefusedVersion: resourceVersion}
	s.enqueue(About(api.KindWorkflow, workflow), corev1.EventTypeWarning, api.ReasonWriteRefused, message, annotations)
}

func (s *Sender) enqueue(about corev1.ObjectReference, eventType, reason, message string, annotations map[string]string) {
	now := metav1.Now()
	name := util.GenerateEventName(about.Name, now.UnixNano())
	loser, dropped := s.backlog.add(about.Namespace, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: name, Namespace: about.Namespace, Annotations: annotations},
		InvolvedObject: about, Type: eventType, Reason: reason, Message: message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
		Source: corev1.EventSource{Component: component}, ReportingController: component, ReportingInstance: s.replica,
	})
	if dropped {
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
		event, ok := s.backlog.take()
		if !ok {
			sleep.Until(ctx, s.backlog.filled)
			continue
		}
		senders.Go(func() error {
			defer s.backlog.done(event.Namespace)
			s.send(ctx, event)
			return nil
		})
	}
	_ = senders.Wait()
}

// send repeats a write that times out, since the next one is given longer. The Event's name keeps it from being stored twice.
func (s *Sender) send(ctx context.Context, event *corev1.Event) {
	var err error
	for range maxTries {
		if _, err = s.client.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{}); !errors.Is(err, context.DeadlineExceeded) {
			break
		}
	}
	if err != nil && !apierrors.IsAlreadyExists(err) && ctx.Err() == nil {
		metrics.EventsDropped.Inc(metrics.WriteFailed)
		s.log.Debug("Event not sent", "namespace", event.Namespace, "reason", event.Reason, "error", err)
	}
}
