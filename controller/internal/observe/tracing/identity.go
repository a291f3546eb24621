package tracing

import (
	"cmp"
	"context"
	"crypto/sha256"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/telemetry"
)

const (
	// The names of a submitter's annotations are W3C's headers, bare or after the prefix.
	traceParent, traceState = "traceparent", "tracestate"
	annotationPrefix        = "opentelemetry.io/"

	// These are Argo's, for links from its UI.
	annotationTraceID = "workflows.argoproj.io/trace-id"
	annotationSpanID  = "workflows.argoproj.io/span-id"
	// annotationRun is on a retried workflow: its UID, a space, and the api.Ending of the run before.
	annotationRun = "oarlock.dev/trace-run"
)

// identity is all that the IDs of one run follow from.
type identity struct {
	uid string
	// run is empty for the first.
	run string
	// submitted is the annotation that parent was read from.
	submitted    string
	parent, root trace.SpanContext
}

// runOf returns the ending of the run before a stored workflow's present one, if there was any.
func runOf(meta *metav1.ObjectMeta) string {
	ending := meta.Annotations[api.AnnotationFinished]
	// A copy of a finished workflow has that annotation too, but its stamp names another UID.
	own := strings.HasSuffix(meta.Annotations[api.AnnotationFence], string(meta.UID))
	if ending != "" && meta.Labels[api.LabelCompleted] != "true" && own {
		return ending
	}
	if uid, run, _ := strings.Cut(meta.Annotations[annotationRun], " "); uid == string(meta.UID) {
		return run
	}
	return ""
}

func header(meta *metav1.ObjectMeta, name string) string {
	return cmp.Or(meta.Annotations[name], meta.Annotations[annotationPrefix+name])
}

// ReadParent puts the trace under the submitter's span, which workflowMetadata may name as late as the first reconcile.
func (w *Workflow) ReadParent(meta *metav1.ObjectMeta) {
	if w == nil || w.root.IsValid() && w.submitted == header(meta, traceParent) {
		return
	}
	w.submitted = header(meta, traceParent)
	carrier := propagation.MapCarrier{traceParent: strings.TrimSpace(w.submitted), traceState: header(meta, traceState)}
	w.parent = trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
	// The UID is hashed, because a UUID has fixed bits just where the ratio sampler looks.
	sum := sha256.Sum256([]byte(w.uid))
	ids := trace.SpanContextConfig{TraceID: trace.TraceID(sum[:]), SpanID: trace.SpanID(sum[16:])}
	w.root = telemetry.Sample(trace.NewSpanContext(ids), w.parent)
	if w.run != "" {
		w.parent, w.root = w.root, w.spanOf("", "run")
	}
}

// spanOf names the span of a node, or of one part of it. The workflow's parts have no node.
func (id *identity) spanOf(nodeID, part string) trace.SpanContext {
	sum := sha256.Sum256([]byte(id.uid + "\x00" + id.run + "\x00" + nodeID + "\x00" + part))
	return id.root.WithSpanID(trace.SpanID(sum[:]))
}

// Root names the workflow's span.
func (w *Workflow) Root() trace.SpanContext {
	if w == nil {
		return trace.SpanContext{}
	}
	return w.root
}

// Sampled reports whether the workflow's spans are sent.
func (w *Workflow) Sampled() bool { return w.Root().IsSampled() }

// AnnotationKeys are all the keys that Annotations may return.
var AnnotationKeys = []string{annotationTraceID, annotationSpanID, annotationRun}

// Annotations returns those by which a workflow names its trace. An empty value means that the annotation is to be removed.
func (w *Workflow) Annotations() map[string]string {
	if w == nil {
		return nil
	}
	annotations := map[string]string{annotationTraceID: "", annotationSpanID: ""}
	if w.Sampled() {
		annotations[annotationTraceID], annotations[annotationSpanID] = w.root.TraceID().String(), w.root.SpanID().String()
	}
	if w.run != "" {
		annotations[annotationRun] = w.uid + " " + w.run
	}
	return annotations
}

// ParentVariables returns those that make a node's span the parent of a container's spans. The first is TRACEPARENT.
func (w *Workflow) ParentVariables(nodeID string) []corev1.EnvVar {
	if w == nil {
		return nil
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), w.spanOf(nodeID, "")), carrier)
	variables := []corev1.EnvVar{{Name: strings.ToUpper(traceParent), Value: carrier[traceParent]}}
	if state := carrier[traceState]; state != "" {
		// Kubernetes would otherwise expand what looks like $(NAME).
		variables = append(variables, corev1.EnvVar{Name: strings.ToUpper(traceState), Value: strings.ReplaceAll(state, "$", "$$")})
	}
	return variables
}
