package status

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Annotations of an event about a node.
const (
	annotationNodeType      = "workflows.argoproj.io/node-type"
	annotationNodeStartTime = "workflows.argoproj.io/node-start-time"
)

// Event is a Kubernetes Event about the workflow.
type Event struct {
	// Type is corev1.EventTypeNormal or corev1.EventTypeWarning.
	Type    string
	Reason  string
	Message string
	// Node is set if the event is about one node.
	Node        *api.Node
	Annotations map[string]string
}

// TakeEvents returns the events that have been announced since it was last called.
func (w *Writer) TakeEvents() []Event {
	events := w.events
	w.events = nil
	return events
}

func (w *Writer) announce(kind, reason, message string) {
	if w.cfg.WorkflowEvents.Enabled {
		w.events = append(w.events, Event{Type: kind, Reason: reason, Message: message})
	}
}

// AnnounceStart announces that the workflow has begun to run.
func (w *Writer) AnnounceStart() {
	w.announce(corev1.EventTypeNormal, "WorkflowRunning", "Workflow Running")
}

// AnnounceEnd announces the workflow's result.
func (w *Writer) AnnounceEnd() {
	if w.wf.Status.Phase == api.Succeeded {
		w.announce(corev1.EventTypeNormal, "WorkflowSucceeded", "Workflow completed")
	} else {
		w.announce(corev1.EventTypeWarning, "WorkflowFailed", w.wf.Status.Message)
	}
}

// AnnounceNode announces a node that has begun to run or has completed. Listeners count
// on both, so one that was never seen running is announced as running first.
func (w *Writer) AnnounceNode(change graph.Change) {
	n := change.After
	var before api.Phase
	if change.Before != nil {
		before = change.Before.Phase
	}
	if !w.cfg.NodeEvents.Enabled || before == n.Phase || n.Phase != api.Running && !n.Phase.Completed() {
		return
	}
	if before != api.Running {
		w.events = append(w.events, nodeEvent(n, api.Running))
	}
	if n.Phase.Completed() {
		w.events = append(w.events, nodeEvent(n, n.Phase))
	}
}

func nodeEvent(n *api.Node, phase api.Phase) Event {
	e := Event{
		Type:    corev1.EventTypeNormal,
		Reason:  "WorkflowNode" + string(phase),
		Message: string(phase) + " node " + n.Name,
		Node:    n,
		Annotations: map[string]string{
			annotationNodeType:      string(n.Type),
			api.AnnotationNodeName:  n.Name,
			api.AnnotationNodeID:    n.ID,
			annotationNodeStartTime: strconv.FormatInt(n.StartedAt.UnixNano(), 10),
		},
	}
	if phase.Unsuccessful() {
		e.Type = corev1.EventTypeWarning
	}
	if statustext.HasText(n.Message) {
		e.Message += ": " + n.Message
	}
	return e
}
