package tracing

import (
	"cmp"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/timeline"
	"oarlock.dev/oarlock/telemetry"
)

// cutShort is why a span that has no stored end has failed.
const cutShort = "the workflow was deleted"

// Names returns the attributes that name a workflow, with room for more.
func Names(namespace, name, uid string) []attribute.KeyValue {
	return append(make([]attribute.KeyValue, 0, 8),
		attribute.String("k8s.namespace.name", namespace), attribute.String("oarlock.workflow", name),
		attribute.String("oarlock.workflow.uid", uid))
}

// with adds an attribute, unless it is empty.
func with(attributes []attribute.KeyValue, key attribute.Key, value string) []attribute.KeyValue {
	if value == "" {
		return attributes
	}
	return append(attributes, key.String(telemetry.Clip(value)))
}

func send(s telemetry.Span, at timeline.Span, phase api.Phase, message string) {
	s.Start, s.End, s.Attributes = at.Start, at.End, with(s.Attributes, "oarlock.phase", string(phase))
	switch {
	case !phase.Finished():
		s.Failed, s.Why = true, cutShort
	case phase.Unsuccessful():
		s.Failed, s.Why = true, message
	default:
		s.Attributes = with(s.Attributes, "oarlock.message", message)
	}
	s.Send()
}

func (w *Workflow) sendWorkflow(wf *api.Workflow, now time.Time) {
	status, name, start := &wf.Status, "workflow", wf.CreationTimestamp.Time
	if w.run != "" {
		name, start = "retry", status.StartedAt.Time
	}
	at := timeline.Between(start, w.arrived, status.FinishedAt.Time, time.Time{}, now)
	attributes := with(Names(wf.Namespace, wf.Name, w.uid), "oarlock.workflow.template",
		cmp.Or(wf.Labels[api.LabelWorkflowTemplate], wf.Labels[api.LabelClusterWorkflowTemplate]))
	attributes = with(attributes, "oarlock.workflow.cron", wf.Labels[api.LabelCronWorkflow])
	send(telemetry.Span{ID: w.root, Parent: w.parent, Name: name, Attributes: attributes}, at, status.Phase, status.Message)

	// Stored times are whole seconds, so two can be a second apart with no wait between them.
	if w.heldBy != "" || status.StartedAt.Sub(start) > time.Second {
		wait := timeline.Between(start, w.arrived, status.StartedAt.Time, cmp.Or(w.started, status.StartedAt.Time), at.End)
		w.sendStage(w.root, "", timeline.Waiting, timeline.Stage{
			Name: timeline.Waiting, Cause: cmp.Or(w.heldBy, "the controller has not started it"), Start: wait.Start, End: wait.End,
		})
	}
}

func (w *Workflow) sendNode(wf *api.Workflow, n *api.Node, now time.Time) {
	s := telemetry.Span{ID: w.spanOf(n.ID, ""), Parent: w.root, Name: spanName(wf, n), Attributes: describe(wf, n)}
	parent := timeline.Parent(wf, n)
	for parent != nil && w.isPrior(parent) {
		parent = timeline.Parent(wf, parent)
	}
	if parent != nil {
		s.Parent = w.spanOf(parent.ID, "")
	}
	at := w.recorder.Span(n, now)
	send(s, at, n.Phase, n.Message)
	for _, stage := range at.Stages {
		w.sendStage(s.ID, n.ID, stage.Name, stage)
	}
	for _, wait := range at.Waits {
		w.sendStage(s.ID, n.ID, strconv.FormatInt(wait.Start.UnixNano(), 10), wait)
	}
	w.recorder.Forget(n.ID)
	w.nodes[n.ID] = sent
}

func (w *Workflow) sendStage(parent trace.SpanContext, nodeID, part string, stage timeline.Stage) {
	telemetry.Span{
		ID: w.spanOf(nodeID, part), Parent: parent, Name: stage.Name, Start: stage.Start, End: stage.End,
		Attributes: with(nil, "oarlock.cause", stage.Cause),
	}.Send()
}

// spanName leaves out what differs from one run or item to the next, since back ends list every name.
func spanName(wf *api.Workflow, n *api.Node) string {
	name := n.DisplayName
	if rest, isRoot := statustext.WithoutRoot(wf.Name, name); isRoot && n.BoundaryID == "" {
		name = n.Template() + rest
	}
	name = statustext.WithoutNumber(name)
	if n.Flag.Retried {
		name += " attempt"
	}
	return telemetry.Clip(cmp.Or(name, string(n.Type)))
}

func describe(wf *api.Workflow, n *api.Node) []attribute.KeyValue {
	attributes := with(make([]attribute.KeyValue, 0, 9), "oarlock.node.id", n.ID)
	attributes = with(attributes, "oarlock.node.name", n.Name)
	attributes = with(attributes, "oarlock.node.type", string(n.Type))
	attributes = with(attributes, "oarlock.node.template", n.Template())
	if n.Type.RunsPod() && (n.Memoization == nil || !n.Memoization.Hit) {
		attributes = with(attributes, "k8s.pod.name", wf.PodName(n))
		attributes = with(attributes, "k8s.node.name", n.HostNodeName)
	}
	if n.Outputs != nil && n.Outputs.ExitCode != nil {
		attributes = with(attributes, "oarlock.node.exit_code", *n.Outputs.ExitCode)
	}
	return attributes
}
