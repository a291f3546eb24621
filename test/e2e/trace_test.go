package e2e

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// spanSet is what a collector holds.
type spanSet []*tracepb.Span

func (s spanSet) where(holds func(*tracepb.Span) bool) spanSet {
	return slices.DeleteFunc(slices.Clone(s), func(span *tracepb.Span) bool { return !holds(span) })
}

func (s spanSet) named(name string) spanSet {
	return s.where(func(span *tracepb.Span) bool { return span.Name == name })
}

func (s spanSet) with(key, value string) spanSet {
	return s.where(func(span *tracepb.Span) bool { return attribute(span, key) == value })
}

func (s spanSet) of(wf invariants.Workflow) spanSet {
	return s.where(func(span *tracepb.Span) bool {
		return hex.EncodeToString(span.TraceId) == wf.Annotations["workflows.argoproj.io/trace-id"]
	})
}

func (s spanSet) under(parents spanSet) spanSet {
	ids := parents.ids()
	return s.where(func(span *tracepb.Span) bool { return slices.Contains(ids, hex.EncodeToString(span.ParentSpanId)) })
}

func (s spanSet) ids() (ids []string) {
	for _, span := range s {
		ids = append(ids, hex.EncodeToString(span.SpanId))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func attribute(span *tracepb.Span, key string) string {
	for _, a := range span.Attributes {
		if a.Key == key && a.Value.GetStringValue() == "" {
			return strconv.FormatInt(a.Value.GetIntValue(), 10)
		} else if a.Key == key {
			return a.Value.GetStringValue()
		}
	}
	return ""
}

func expectWholeTraces(t *testing.T, ns *rig.Namespace, fleet *rig.Fleet, received func() []*tracepb.Span) {
	spans := func() spanSet { return received() }
	name := ns.Submit("traced", "onExit: early", dag("early", "late", "hold", "flaky", "locked"),
		rig.Shell("early", ""), rig.Shell("late", rig.Block), rig.Shell("hold", rig.Block),
		rig.Shell("flaky", rig.FailOnce, "retryStrategy: {limit: 1}"),
		rig.Shell("locked", "printf %s $TRACEPARENT >/tmp/out", givesOut, "synchronization: {mutexes: [{name: m}]}"))
	wf := awaitPhase(ns, name, "early", api.Succeeded)
	early := wf.Node("early").ID
	rig.Await(t, "the first step's span", func() bool { return len(spans().with("oarlock.node.id", early)) > 0 })

	// The span of late waits for its batch when the owner dies.
	running := fleet.Running()
	victim := running[slices.IndexFunc(running, func(r *rig.Replica) bool { return r.Name() == writer(wf) })]
	ns.Signal(name, "late", "go")
	awaitPhase(ns, name, "late", api.Succeeded)
	victim.Kill()
	ns.Signal(name, "hold", "go")
	wf = ns.Expect(name, api.Succeeded)
	rig.Await(t, "the workflow's span", func() bool { return len(spans().of(wf).named("workflow")) > 0 })

	trace := spans().of(wf)
	roots := trace.where(func(s *tracepb.Span) bool { return len(s.ParentSpanId) == 0 })
	if children := trace.under(trace); len(roots.ids()) != 1 || len(roots)+len(children) != len(trace) {
		t.Errorf("%d spans, of which %d are roots and %d have their parent", len(trace), len(roots), len(children))
	}
	for id, n := range wf.Status.Nodes {
		if own := spans().with("oarlock.node.id", id); len(own.ids()) != 1 || len(own.of(wf)) != len(own) || id == early && len(own) != 2 {
			t.Errorf("%s has the spans %v", n.Name, own)
		}
	}

	locked := trace.with("oarlock.node.id", wf.Node("locked").ID)
	if want := fmt.Sprintf("00-%x-%x-01", roots[0].TraceId, locked[0].SpanId); output(wf.Node("locked")) != want {
		t.Errorf("TRACEPARENT was %q, want %q", output(wf.Node("locked")), want)
	}
	var stages []string
	reached := locked[0].StartTimeUnixNano
	for _, stage := range trace.under(locked) {
		if stage.StartTimeUnixNano == reached {
			stages, reached = append(stages, stage.Name), stage.EndTimeUnixNano
		}
	}
	if got := strings.Join(stages, " "); got != "waiting scheduling starting running" || reached != locked[0].EndTimeUnixNano {
		t.Errorf("a step is covered by %q, of %v", got, trace.under(locked))
	}
	expectPassesAndClaims(t, spans, roots[0], wf)
}

func expectPassesAndClaims(t *testing.T, spans func() spanSet, root *tracepb.Span, wf invariants.Workflow) {
	shard := wf.Labels[api.LabelShard]
	passes := spans().named("pass").with("oarlock.shard", shard).where(func(s *tracepb.Span) bool {
		return len(s.Links) == 1 && slices.Equal(s.Links[0].SpanId, root.SpanId)
	})
	last := passes.with("oarlock.replica", writer(wf))
	if len(last) == 0 || len(last) == len(passes) {
		t.Fatalf("%d passes link to the workflow, %d of them its last owner's", len(passes), len(last))
	}
	claim := spans().named("claim shard").with("oarlock.shard", shard).with("oarlock.epoch", attribute(last[0], "oarlock.epoch"))
	for _, c := range []struct {
		parents spanSet
		calls   []string
	}{
		{passes, []string{"Create pods", "Update workflows", "Patch pods", "etcdserverpb.KV/Txn"}},
		{claim, []string{"etcdserverpb.KV/Txn", "Update leases", "List workflows"}},
	} {
		for _, call := range c.calls {
			if len(spans().named(call).under(c.parents)) == 0 {
				t.Errorf("no %s under %d spans that should have one", call, len(c.parents))
			}
		}
	}
}
