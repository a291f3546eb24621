package host

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record/util"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/operator"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/kube"
)

// eventBacklog bounds the Events that wait to be sent. They are advisory, so beyond it
// they are dropped, and one sender is all they get: no step ever waits for them.
const eventBacklog = 8192

// eventSource is the component that Argo's UI and users' alerts select by.
const eventSource = "workflow-controller"

// events sends Kubernetes Events. client-go's recorder would merge or drop most of a
// workflow's, as they all name one object.
type events struct {
	client  *kube.Client
	replica string
	log     *slog.Logger
	backlog *fairBacklog[*corev1.Event]
	dropped atomic.Int64
}

func newEvents(client *kube.Client, replica string, log *slog.Logger) *events {
	return &events{client: client, replica: replica, log: log, backlog: newFairBacklog[*corev1.Event](eventBacklog)}
}

func (e *events) publish(workflow store.Key, all []operator.Event, cfg *config.Config) {
	for _, event := range all {
		if event.Node == nil && !cfg.WorkflowEvents.Enabled || event.Node != nil && !cfg.NodeEvents.Enabled {
			continue
		}
		e.offer(e.object(workflow, event, cfg.NodeEvents.SendAsPod))
	}
}

// announce sends an Event about an object of any kind.
func (e *events) announce(about corev1.ObjectReference, kind, reason, message string) {
	event := e.object(store.Key{Namespace: about.Namespace, Name: about.Name}, operator.Event{}, false)
	event.InvolvedObject, event.Type, event.Reason, event.Message = about, kind, reason, message
	e.offer(event)
}

func (e *events) offer(event *corev1.Event) {
	if e.backlog.add(event.Namespace, event) {
		e.dropped.Add(1)
	}
}

func (e *events) object(workflow store.Key, event operator.Event, asPod bool) *corev1.Event {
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

func (e *events) start(ctx context.Context, group *sync.WaitGroup) {
	group.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-e.backlog.filled:
				e.sendAll(ctx)
			}
		}
	})
}

func (e *events) sendAll(ctx context.Context) {
	for event, ok := e.backlog.take(); ok && ctx.Err() == nil; event, ok = e.backlog.take() {
		if _, err := e.client.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{}); err != nil {
			e.log.Debug("Event not sent", "namespace", event.Namespace, "reason", event.Reason, "error", err)
		}
	}
	if dropped := e.dropped.Swap(0); dropped > 0 {
		e.log.Warn("Events were dropped, as the API server took them too slowly", "count", dropped)
	}
}
