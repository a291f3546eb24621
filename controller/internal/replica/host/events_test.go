package host

import (
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/replica/events"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/sleep"
)

func TestWhatMattersOfABacklogOfEventsIsSentBeforeAStop(t *testing.T) {
	b := newRig(t)
	published := make(chan struct{})
	b.intercept = func(r *http.Request) error {
		if r.Method == http.MethodPost {
			sleep.Until(r.Context(), published)
		}
		return nil
	}
	h, workflow := b.start(allNamespaces), store.Key{Namespace: b.namespace, Name: "w"}
	ofNode := func(eventType, reason string) reconciler.Event {
		return reconciler.Event{Event: engine.Event{Type: eventType, Reason: reason, Node: &api.Node{Type: api.TypePod}}}
	}
	h.env.Publish(workflow, slices.Repeat([]reconciler.Event{ofNode(corev1.EventTypeNormal, "WorkflowNodeSucceeded")}, events.MaxQueued+10))
	h.env.Publish(workflow, []reconciler.Event{ofNode(corev1.EventTypeWarning, "WorkflowNodeFailed"), warning("WorkflowFailed")})
	close(published)

	// One call is enough, unless the machine is so busy that it cannot make three writes in that time.
	for range 10 {
		if h.env.events.Flush(b.Context()); len(b.events(b.namespace, "WorkflowNodeFailed")) > 0 {
			break
		}
	}
	if len(b.events(b.namespace, "WorkflowNodeFailed")) != 1 || len(b.events(b.namespace, "WorkflowFailed")) != 1 {
		t.Error("the failure was not announced")
	}
}
