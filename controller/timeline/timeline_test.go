package timeline_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/timeline"
)

var origin = time.Date(2030, 1, 2, 3, 4, 0, 0, time.UTC)

func at(ms int) time.Time { return origin.Add(time.Duration(ms) * time.Millisecond) }

func stored(ms int) metav1.Time { return metav1.NewTime(at(ms).Truncate(time.Second)) }

func describe(span timeline.Span) string {
	text := fmt.Sprintf("%d-%d", span.Start.Sub(origin).Milliseconds(), span.End.Sub(origin).Milliseconds())
	for _, s := range span.Stages {
		text += fmt.Sprintf(", %s %d-%d %s", s.Name, s.Start.Sub(origin).Milliseconds(), s.End.Sub(origin).Milliseconds(), s.Cause)
		text = strings.TrimSpace(text)
	}
	return text
}

// life is a step as a watch shows it: each version, with the millisecond at which it came.
func life(see func(before, after *api.Node, p *corev1.Pod, ms int)) *api.Node {
	held := &api.Node{ID: "n", Type: api.TypePod, Phase: api.Pending, StartedAt: stored(100),
		Message: statustext.WaitingForPod.With("exceeded quota")}
	see(nil, held, nil, 100)
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "p", CreationTimestamp: stored(1200),
		Annotations: map[string]string{api.AnnotationNodeID: "n"}}}
	p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: api.SchedulingGate}}
	see(nil, nil, p, 1200)
	p.Spec.SchedulingGates = nil
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable",
		Message: "no GPU"}}
	see(nil, nil, p, 1250)
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: stored(2300)}}
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}}}
	see(nil, nil, p, 2300)
	p.Status.ContainerStatuses[0].State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: stored(3900)}}
	see(nil, nil, p, 4700) // The kubelet is late.
	p.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: stored(3900),
		FinishedAt: stored(5400)}}
	see(nil, nil, p, 5400)
	done := &api.Node{ID: "n", Type: api.TypePod, Phase: api.Succeeded, StartedAt: stored(100), FinishedAt: stored(5400), HostNodeName: "h"}
	see(held, done, p, 5600)
	return done
}

func TestStages(t *testing.T) {
	var watched, late timeline.Recorder
	done := life(func(before, after *api.Node, p *corev1.Pod, ms int) {
		if p != nil {
			watched.SeePod(p, at(ms))
		}
		if after != nil {
			watched.SeeNode(before, after, at(ms))
		}
		if after != nil && p != nil {
			late.SeePod(p, time.Time{})
		}
	})
	for want, recorder := range map[string]*timeline.Recorder{
		"100-5400, waiting 100-1250 exceeded quota, scheduling 1250-2300 Unschedulable: no GPU, starting 2300-3999 ErrImagePull, running 3999-5400": &watched,
		"0-5999, waiting 0-1000 the controller creates its pod, scheduling 1000-2000, starting 2000-3000, running 3000-5999":                        &late,
		"0-5999": {},
	} {
		if got := describe(recorder.Span(done, at(60_000))); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

// A kubelet whose clock is behind says that the step ended before it began.
func TestSkewNeverTurnsASpanRound(t *testing.T) {
	var r timeline.Recorder
	done := life(func(_, _ *api.Node, p *corev1.Pod, ms int) {
		if p != nil {
			r.SeePod(p, at(ms))
		}
	})
	done.StartedAt = stored(9000)
	span := r.Span(done, at(60_000))
	for _, s := range span.Stages {
		if !s.Start.Equal(span.Start) || !s.End.Equal(span.Start) || !span.End.Equal(span.Start) {
			t.Fatal(describe(span))
		}
	}
}

func TestParent(t *testing.T) {
	wf := &api.Workflow{ObjectMeta: metav1.ObjectMeta{Name: "w"}, Status: api.Status{Nodes: map[string]*api.Node{}}}
	cases := []struct {
		name             string
		kind             api.NodeType
		boundary, parent string
	}{
		{"w", api.TypeSteps, "", ""},
		{"w[0]", api.TypeStepGroup, "w", "w"},
		{"w[0].s(0:a(b).[c])", api.TypeRetry, "w", "w[0]"},
		{"w[0].s(0:a(b).[c])(1)", api.TypePod, "w", "w[0].s(0:a(b).[c])"},
		{"w[0].d", api.TypeDAG, "w", "w[0]"},
		{"w[0].d.t", api.TypeTaskGroup, "w[0].d", "w[0].d"},
		{"w[0].d.t(0:x])", api.TypePod, "w[0].d", "w[0].d.t"},
		{"w[0].d.u", api.TypePod, "w[0].d", "w[0].d"},
		{"w[0].d.u.onExit", api.TypePod, "w[0].d", "w[0].d"},
		{"w.onExit", api.TypePod, "", ""},
		{"own-boundary", api.TypeDAG, "own-boundary", ""},
	}
	for _, c := range cases {
		n := &api.Node{ID: api.NodeID("w", c.name), Name: c.name, Type: c.kind,
			Flag: api.NodeFlag{Retried: strings.HasSuffix(c.name, "(1)")}}
		if c.boundary != "" {
			n.BoundaryID = api.NodeID("w", c.boundary)
		}
		wf.Status.Nodes[n.ID] = n
	}
	for _, c := range cases {
		got := ""
		if parent := timeline.Parent(wf, wf.Status.Nodes[api.NodeID("w", c.name)]); parent != nil {
			got = parent.Name
		}
		if got != c.parent {
			t.Errorf("%s lies in %q, want %q", c.name, got, c.parent)
		}
	}
}
