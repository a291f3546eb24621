package events

import (
	"log/slog"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestProgressIsLeftOutOnlyWhileItsNamespaceIsBehind(t *testing.T) {
	var cfg config.Config
	cfg.NodeEvents.Enabled, cfg.WorkflowEvents.Enabled = true, true
	event := func(eventType, reason string, node *api.Node) reconciler.Event {
		return reconciler.Event{Event: engine.Event{Type: eventType, Reason: reason, Node: node}}
	}
	pod, group := &api.Node{Type: api.TypePod, Phase: api.Succeeded}, &api.Node{Type: api.TypeStepGroup}
	running := event(corev1.EventTypeNormal, "WorkflowNodeRunning", pod)
	s := NewSender(nil, "replica", slog.New(slog.DiscardHandler))
	s.Publish(store.Key{Namespace: "behind"}, slices.Repeat([]reconciler.Event{running}, MaxBehind), &cfg)

	for _, c := range []struct {
		event reconciler.Event
		kept  bool
	}{
		{running, false},
		{event(corev1.EventTypeNormal, "WorkflowNodeSucceeded", group), false},
		{event(corev1.EventTypeNormal, "WorkflowNodeSucceeded", pod), true},
		{event(corev1.EventTypeWarning, "WorkflowNodeFailed", group), true},
		{event(corev1.EventTypeNormal, "WorkflowRunning", nil), true},
	} {
		for namespace, want := range map[string]bool{"behind": c.kept, "other": true} {
			before := s.backlog.waiting(namespace)
			s.Publish(store.Key{Namespace: namespace}, []reconciler.Event{c.event}, &cfg)
			if kept := s.backlog.waiting(namespace) > before; kept != want {
				t.Errorf("%s of %+v in %s: kept is %t", c.event.Reason, c.event.Node, namespace, kept)
			}
		}
	}
}
