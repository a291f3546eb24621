package telemetry

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

const (
	// The delay is short because a crash loses the spans that wait for their batch. The queue is long because a wide fan-out
	// ends with thousands of spans at once.
	batchDelay = time.Second
	queueSize  = 32 << 10

	// maxText bounds each piece of users' text in a span, in bytes.
	maxText = 1024
)

// batching replaces the SDK's defaults, but not what the environment says.
func batching() (options []sdktrace.BatchSpanProcessorOption) {
	if os.Getenv("OTEL_BSP_SCHEDULE_DELAY") == "" {
		options = append(options, sdktrace.WithBatchTimeout(batchDelay))
	}
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		options = append(options, sdktrace.WithMaxQueueSize(queueSize))
	}
	return options
}

// tracers keep sampling apart from recording, so that one decision can cover many traces.
type tracers struct {
	// sampler has the sampler that OTEL_TRACES_SAMPLER asks for, and exports nothing.
	sampler trace.Tracer
	// writer exports all that it is given.
	writer trace.Tracer
}

// active is nil unless spans are exported.
var active atomic.Pointer[tracers]

// ExportSpans turns tracing on for the process, until stop is called. The options say where spans go.
func ExportSpans(options ...sdktrace.TracerProviderOption) (stop func(context.Context) error) {
	const scope = "oarlock.dev/oarlock"
	ids := sdktrace.WithIDGenerator(chosenIDs{})
	writer := sdktrace.NewTracerProvider(append(options, ids, sdktrace.WithSampler(sdktrace.AlwaysSample()))...)
	active.Store(&tracers{sampler: sdktrace.NewTracerProvider(ids).Tracer(scope), writer: writer.Tracer(scope)})
	return func(ctx context.Context) error {
		active.Store(nil)
		return writer.Shutdown(ctx)
	}
}

// Tracing reports whether spans are exported.
func Tracing() bool { return active.Load() != nil }

// chosenIDs gives a span the IDs that are in its context, or else random ones. A context that holds IDs must be used for one
// span only.
type chosenIDs struct{}

func (chosenIDs) under(id, parent trace.SpanContext) context.Context {
	return context.WithValue(trace.ContextWithSpanContext(context.Background(), parent), chosenIDs{}, &id)
}

func (g chosenIDs) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	if chosen, ok := ctx.Value(g).(*trace.SpanContext); ok {
		return chosen.TraceID(), chosen.SpanID()
	}
	binary.BigEndian.PutUint64(id[:8], rand.Uint64()|1)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return id, g.NewSpanID(ctx, id)
}

func (g chosenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) (id trace.SpanID) {
	if chosen, ok := ctx.Value(g).(*trace.SpanContext); ok {
		return chosen.SpanID()
	}
	binary.BigEndian.PutUint64(id[:], rand.Uint64()|1)
	return id
}

// Sample returns the context of a span with the given IDs, with the sampled flag set as the sampler decides. If the span has
// a parent, it joins the parent's trace. The standard samplers make the same decision in every process.
func Sample(id, parent trace.SpanContext) trace.SpanContext {
	t := active.Load()
	if t == nil {
		return trace.SpanContext{}
	}
	_, span := t.sampler.Start(chosenIDs{}.under(id, parent), "")
	return span.SpanContext()
}

// A Span is one that is sent after the fact, by whichever process sees it end.
type Span struct {
	// Parent is zero for a root.
	ID, Parent trace.SpanContext
	Name       string
	Start, End time.Time
	Attributes []attribute.KeyValue
	Failed     bool
	// Why describes a failure.
	Why string
}

// Send queues the span for export.
func (s Span) Send() {
	t := active.Load()
	if t == nil {
		return
	}
	_, span := t.writer.Start(chosenIDs{}.under(s.ID, s.Parent), s.Name, trace.WithTimestamp(s.Start), trace.WithAttributes(s.Attributes...))
	if s.Failed {
		span.SetStatus(codes.Error, Clip(s.Why))
	}
	span.End(trace.WithTimestamp(s.End))
}

// StartTrace starts a trace of its own, if the sampler wants it. Calls made with the context join it until it ends.
func StartTrace(ctx context.Context, name string, attributes ...attribute.KeyValue) (context.Context, trace.Span) {
	if t := active.Load(); t != nil {
		if _, trial := t.sampler.Start(context.Background(), name); trial.SpanContext().IsSampled() {
			return t.writer.Start(ctx, name, trace.WithNewRoot(), trace.WithAttributes(attributes...))
		}
	}
	return ctx, noop.Span{}
}

// StartLinked is StartTrace for work on behalf of another span. The new trace links to that span, and is sampled if that
// span is.
func StartLinked(ctx context.Context, name string, to trace.SpanContext, attributes ...attribute.KeyValue) (context.Context, trace.Span) {
	if t := active.Load(); t != nil && to.IsSampled() {
		return t.writer.Start(ctx, name, trace.WithNewRoot(), trace.WithLinks(trace.Link{SpanContext: to}), trace.WithAttributes(attributes...))
	}
	return ctx, noop.Span{}
}

// Clip makes users' text fit to export: one byte that is not UTF-8 would lose a whole batch.
func Clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxText)], "") }

// End ends a span, as failed unless err is nil.
func End(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, Clip(err.Error()))
	}
	span.End()
}

// callTracer returns nil unless ctx has an open span. Otherwise each lease renewal and each watch would become a trace of
// its own.
func callTracer(ctx context.Context) trace.Tracer {
	if t := active.Load(); t != nil && trace.SpanFromContext(ctx).IsRecording() {
		return t.writer
	}
	return nil
}
