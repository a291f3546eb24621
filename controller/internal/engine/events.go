package engine

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
)

// Annotations of an event about a node.
const (
	annotationNodeType      = "workflows.argoproj.io/node-type"
	annotationNodeStartTime = "workflows.argoproj.io/node-start-time"
)

func (p *pass) announceWorkflow(kind, reason, message string) {
	if p.cfg.WorkflowEvents.Enabled {
		p.out.Events = append(p.out.Events, Event{Type: kind, Reason: reason, Message: message})
	}
}

func (p *pass) announceStart() {
	p.announceWorkflow(corev1.EventTypeNormal, "WorkflowRunning", "Workflow Running")
}

func (p *pass) announceEnd() {
	if p.wf.Status.Phase == api.Succeeded {
		p.announceWorkflow(corev1.EventTypeNormal, "WorkflowSucceeded", "Workflow completed")
	} else {
		p.announceWorkflow(corev1.EventTypeWarning, "WorkflowFailed", p.wf.Status.Message)
	}
}

// announceNode reports a node that has begun to run or has completed. Listeners count
// on both, so one that was never seen running is announced as running first.
func (p *pass) announceNode(change graph.Change) {
	n := change.After
	var before api.Phase
	if change.Before != nil {
		before = change.Before.Phase
	}
	if !p.cfg.NodeEvents.Enabled || before == n.Phase || n.Phase != api.Running && !n.Phase.Completed() {
		return
	}
	if before != api.Running {
		p.out.Events = append(p.out.Events, nodeEvent(n, api.Running))
	}
	if n.Phase.Completed() {
		p.out.Events = append(p.out.Events, nodeEvent(n, n.Phase))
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
	if n.Message != "" {
		e.Message += ": " + n.Message
	}
	return e
}
