package tracing

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/telemetry"
)

const submitter = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-"

// story is a workflow that a test moves on by hand, a second at a time.
type story struct {
	*api.Workflow
	now   time.Time
	owner *Workflow
	spans *tracetest.InMemoryExporter
}

func begin(t *testing.T, annotations map[string]string) *story {
	s := &story{Workflow: &api.Workflow{}, now: time.Unix(1e9, 0), spans: tracetest.NewInMemoryExporter()}
	stop := telemetry.ExportSpans(sdktrace.WithSyncer(s.spans))
	t.Cleanup(func() { _ = stop(context.Background()) })
	s.ObjectMeta = metav1.ObjectMeta{Name: "w", UID: "uid", CreationTimestamp: metav1.NewTime(s.now), Annotations: annotations}
	metav1.SetMetaDataAnnotation(&s.ObjectMeta, api.AnnotationFence, "lease/1/uid")
	s.Status.Nodes = map[string]*api.Node{}
	s.commit()
	s.Status.Phase, s.Status.StartedAt = api.Running, s.CreationTimestamp
	s.set("", api.TypeDAG, api.Running, "")
	return s
}

func (s *story) commit() {
	s.owner = Follow(s.owner, &s.ObjectMeta)
	s.owner.See(s.Workflow, s.now)
	for key, value := range s.owner.Annotations() {
		if value == "" {
			delete(s.Annotations, key)
		} else {
			metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value)
		}
	}
	s.now = s.now.Add(time.Second)
}

func (s *story) set(suffix string, kind api.NodeType, phase api.Phase, message string) {
	n := api.Node{ID: api.NodeID("w", "w"+suffix), Name: "w" + suffix, DisplayName: "w", TemplateName: "main", Type: kind, StartedAt: metav1.NewTime(s.now)}
	if suffix != "" {
		n.BoundaryID, n.DisplayName, n.Flag.Retried = "w", suffix[1:], strings.HasSuffix(suffix, ")")
	}
	if old := s.Status.Nodes[n.ID]; old != nil && !old.Phase.Finished() {
		n.StartedAt = old.StartedAt
	}
	if n.Phase, n.Message = phase, message; phase.Finished() {
		n.FinishedAt = metav1.NewTime(s.now)
	}
	s.Status.Nodes[n.ID] = &n
	s.commit()
}

func (s *story) end(phase api.Phase) {
	s.Status.Phase, s.Status.FinishedAt = phase, metav1.NewTime(s.now)
	s.Annotations[api.AnnotationFinished], s.Labels = api.Ending{At: s.now}.String(), map[string]string{api.LabelCompleted: "true"}
	s.set("", api.TypeDAG, phase, "")
}

// expect checks that the spans, each ID taken once, are these paths of one trace.
func (s *story) expect(t *testing.T, want ...string) {
	t.Helper()
	byID := map[trace.SpanID]tracetest.SpanStub{}
	for _, span := range s.spans.GetSpans() {
		if byID[span.SpanContext.SpanID()] = span; span.SpanContext.TraceID().String() != s.Annotations[annotationTraceID] {
			t.Errorf("%s is in another trace", span.Name)
		}
	}
	var got []string
	for _, span := range byID {
		path := span.Name
		for span.Parent.IsValid() {
			parent, known := byID[span.Parent.SpanID()]
			if !known {
				parent.Name = span.Parent.SpanID().String()
			}
			span, path = parent, parent.Name+"/"+path
		}
		got = append(got, path)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestTheLastOwnerMakesUpForWhatACrashLost(t *testing.T) {
	s := begin(t, nil)
	s.set(".a", api.TypePod, api.Succeeded, "")
	s.spans.Reset()
	s.set(".b", api.TypePod, api.Succeeded, "")
	s.owner = nil
	s.commit()
	s.set(".c", api.TypeRetry, api.Running, "")
	s.set(".c(0)", api.TypePod, api.Failed, "")
	s.set(".c", api.TypeRetry, api.Running, "Backoff for 1 second")
	s.set(".c", api.TypeRetry, api.Running, "")
	s.set(".c(1)", api.TypePod, api.Succeeded, "")
	s.set(".c", api.TypeRetry, api.Succeeded, "")
	s.end(api.Succeeded)
	s.commit()
	s.expect(t, "workflow", "workflow/main", "workflow/main/a", "workflow/main/b", "workflow/main/c",
		"workflow/main/c/c attempt", "workflow/main/c/c attempt", "workflow/main/c/waiting")
	if sent := len(s.spans.GetSpans()); sent != 9 {
		t.Errorf("%d spans were sent, want each once and b twice", sent)
	}
}

func TestARetryHasSpansOfItsOwn(t *testing.T) {
	s := begin(t, nil)
	s.set(".kept", api.TypePod, api.Succeeded, "")
	s.set(".again", api.TypePod, api.Failed, "")
	s.end(api.Failed)

	s.Labels, s.Status.Phase, s.Status.StartedAt, s.Status.FinishedAt = nil, api.Running, metav1.NewTime(s.now), metav1.Time{}
	delete(s.Status.Nodes, api.NodeID("w", "w.again"))
	s.set("", api.TypeDAG, api.Running, "")
	delete(s.Annotations, api.AnnotationFinished)
	s.set(".again", api.TypePod, api.Succeeded, "")
	s.owner = nil
	s.commit()
	s.end(api.Succeeded)
	s.expect(t, "workflow", "workflow/main", "workflow/main/again", "workflow/main/kept", "workflow/retry", "workflow/retry/main", "workflow/retry/main/again")

	s.UID, s.Labels = "copy", nil
	if copied := Follow(nil, &s.ObjectMeta); copied.run != "" || copied.Root().TraceID() == s.owner.Root().TraceID() {
		t.Errorf("a copy carries on the trace: %+v", copied.identity)
	}
}

func TestTheSubmittersSpanIsTheParent(t *testing.T) {
	s := begin(t, map[string]string{"traceparent": submitter + "01", "tracestate": "a=$(b)"})
	got := s.owner.ParentVariables("w")
	s.end(api.Succeeded)
	s.expect(t, "b7ad6b7169203331/workflow", "b7ad6b7169203331/workflow/main")
	node := s.spans.GetSpans()[0].SpanContext.SpanID()
	want := []corev1.EnvVar{{Name: "TRACEPARENT", Value: submitter[:36] + node.String() + "-01"}, {Name: "TRACESTATE", Value: "a=$$(b)"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestASubmittersRefusalAndNonsense(t *testing.T) {
	s := begin(t, map[string]string{"opentelemetry.io/traceparent": submitter + "00"})
	s.end(api.Succeeded)
	s.expect(t)
	s = begin(t, map[string]string{"traceparent": "00-nonsense"})
	s.end(api.Succeeded)
	s.expect(t, "workflow", "workflow/main")
}

func TestTheRatioHoldsOverUIDsAndEveryOwnerAgrees(t *testing.T) {
	t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
	t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0.25")
	begin(t, nil)
	sampled := 0
	for i := range 2000 {
		meta := &metav1.ObjectMeta{UID: types.UID(uuid.NewSHA1(uuid.Nil, fmt.Append(nil, i)).String())}
		first, second := Follow(nil, meta), Follow(nil, meta)
		if !first.Root().Equal(second.Root()) {
			t.Fatalf("two owners disagree about %s", meta.UID)
		}
		if _, pass := telemetry.StartLinked(t.Context(), "pass", first.Root()); pass.IsRecording() != first.Sampled() {
			t.Fatalf("a pass of %s was sampled apart from it", meta.UID)
		} else if first.Sampled() {
			sampled++
		}
	}
	if sampled < 430 || sampled > 570 {
		t.Errorf("%d of 2000 were sampled", sampled)
	}
}
