package host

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
)

const (
	// eventBacklog bounds the Events that wait to be sent. They are advisory, so beyond it they are dropped: no step ever waits for them.
	eventBacklog = 8192
	// eventSenders is how many namespaces may have an Event in flight. Each has one at a time, which keeps their order.
	eventSenders = 64
	// eventTries is how many writes it takes for the default timeout to grow past the API server's own.
	eventTries = 3
	// dropWarningEvery keeps a flood of Events from becoming one of warnings.
	dropWarningEvery = 10 * time.Second
)

// eventSource is the component that Argo's UI and users' alerts select by.
const eventSource = "workflow-controller"

// events sends Kubernetes Events. client-go's recorder would merge or drop most of a
// workflow's, as they all name one object.
type events struct {
	client   *kubeclient.Client
	replica  string
	log      *slog.Logger
	backlog  *fairBacklog[*corev1.Event]
	warnings rate.Sometimes
}

func newEvents(client *kubeclient.Client, replica string, log *slog.Logger) *events {
	return &events{
		client: client, replica: replica, log: log,
		backlog: newFairBacklog[*corev1.Event](eventBacklog), warnings: rate.Sometimes{Interval: dropWarningEvery},
	}
}

func (e *events) publish(workflow store.Key, all []reconciler.Event, cfg *config.Config) {
	for _, event := range all {
		switch {
		// Nothing else tells of a refusal when the workflow cannot be written, so no setting turns these off.
		case event.Node == nil && event.Reason == api.ReasonWriteRefused:
			e.offer(e.object(workflow, event, false))
			if event.PodName != "" {
				e.offer(e.object(workflow, event, true))
			}
		case event.Node == nil && cfg.WorkflowEvents.Enabled, event.Node != nil && cfg.NodeEvents.Enabled:
			e.offer(e.object(workflow, event, cfg.NodeEvents.SendAsPod))
		}
	}
}

// announce sends an Event about an object of any kind.
func (e *events) announce(about corev1.ObjectReference, kind, reason, message string) {
	event := e.object(store.Key{Namespace: about.Namespace, Name: about.Name}, reconciler.Event{}, false)
	event.InvolvedObject, event.Type, event.Reason, event.Message = about, kind, reason, message
	e.offer(event)
}

func (e *events) offer(event *corev1.Event) {
	if namespace, dropped := e.backlog.add(event.Namespace, event); dropped {
		metrics.EventsDropped.Inc(metrics.BacklogFull)
		e.warnings.Do(func() {
			e.log.Warn("Events are being dropped, as the API server or a webhook takes them too slowly", "namespace", namespace)
		})
	}
}

func (e *events) object(workflow store.Key, event reconciler.Event, asPod bool) *corev1.Event {
	about := corev1.ObjectReference{APIVersion: api.APIVersion, Kind: api.KindWorkflow, Namespace: workflow.Namespace, Name: workflow.Name, UID: workflow.UID}
	annotations := event.Annotations
	if asPod && event.PodName != "" {
		about = corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: workflow.Namespace, Name: event.PodName, UID: event.PodUID}
		annotations = map[string]string{"workflows.argoproj.io/workflow-name": workflow.Name, "workflows.argoproj.io/workflow-uid": string(workflow.UID)}
		maps.Copy(annotations, event.Annotations)
	}
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: util.GenerateEventName(about.Name, now.UnixNano()), Namespace: workflow.Namespace, Annotations: annotations},
		InvolvedObject: about,
		Type:           event.Type, Reason: event.Reason, Message: event.Message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
		Source:              corev1.EventSource{Component: eventSource},
		ReportingController: eventSource, ReportingInstance: e.replica,
	}
}

func (e *events) run(ctx context.Context) {
	var senders errgroup.Group
	senders.SetLimit(eventSenders)
	for ctx.Err() == nil {
		event, ok := e.backlog.take()
		if !ok {
			await(ctx, e.backlog.filled)
			continue
		}
		senders.Go(func() error {
			defer e.backlog.done(event.Namespace)
			e.send(ctx, event)
			return nil
		})
	}
	_ = senders.Wait()
}

// send repeats a write that times out, as the next is given longer. The Event's name keeps it from being stored twice.
func (e *events) send(ctx context.Context, event *corev1.Event) {
	var err error
	for range eventTries {
		if _, err = e.client.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{}); !errors.Is(err, context.DeadlineExceeded) {
			break
		}
	}
	if err != nil && !apierrors.IsAlreadyExists(err) && ctx.Err() == nil {
		metrics.EventsDropped.Inc(metrics.WriteFailed)
		e.log.Debug("Event not sent", "namespace", event.Namespace, "reason", event.Reason, "error", err)
	}
}
