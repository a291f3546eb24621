package reconciler

import (
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestWhatIsOwedToThePodOfAFinishedNode(t *testing.T) {
	nodeEnd := time.Unix(1000, 0)
	workflowEnd := nodeEnd.Add(time.Minute)
	exited := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	release, unwatch := store.PodChange{Release: true}, store.PodChange{Release: true, Unwatch: true}

	for name, c := range map[string]struct {
		node, workflow   api.Phase
		state            corev1.ContainerState
		gc               string
		stopped, unbound bool
		after            time.Duration
		want             settlement
	}{
		"no podGC":           {node: api.Succeeded, state: exited, want: settlement{change: unwatch, done: true}},
		"before the delay":   {node: api.Failed, state: exited, gc: "OnPodCompletion/5s", want: settlement{change: release, recheckAt: nodeEnd.Add(5 * time.Second)}},
		"after the delay":    {node: api.Failed, state: exited, gc: "OnPodCompletion/5s", after: 5 * time.Second, want: settlement{deletion: collect, change: unwatch, done: true}},
		"a failure is kept":  {node: api.Failed, state: exited, gc: "OnPodSuccess/0s", want: settlement{change: unwatch, done: true}},
		"workflow runs on":   {node: api.Succeeded, state: exited, gc: "OnWorkflowSuccess/0s", want: settlement{change: release}},
		"workflow failed":    {node: api.Succeeded, workflow: api.Failed, state: exited, gc: "OnWorkflowSuccess/0s", want: settlement{change: unwatch, done: true}},
		"workflow succeeded": {node: api.Failed, workflow: api.Succeeded, state: exited, gc: "OnWorkflowSuccess/0s", after: time.Minute, want: settlement{deletion: collect, change: unwatch, done: true}},
		"perhaps started":    {node: api.Failed, want: settlement{change: store.PodChange{Stop: true, StoppedAt: 1000}, recheckAt: nodeEnd.Add(3 * time.Second)}},
		"still pulling":      {node: api.Failed, stopped: true, after: 3 * time.Second, want: settlement{deletion: deleteNow, change: unwatch, done: true}},
		"not scheduled":      {node: api.Failed, unbound: true, want: settlement{deletion: deleteNow, change: unwatch, done: true}},
		"running":            {node: api.Failed, state: running, want: settlement{change: store.PodChange{Stop: true, StoppedAt: 1000}, recheckAt: nodeEnd.Add(40 * time.Second)}},
		"stopping":           {node: api.Failed, state: running, stopped: true, want: settlement{recheckAt: nodeEnd.Add(40 * time.Second)}},
		"will not stop":      {node: api.Failed, state: running, stopped: true, after: 40 * time.Second, want: settlement{deletion: deleteNow, change: unwatch, done: true}},
	} {
		wf := &api.Workflow{ObjectMeta: metav1.ObjectMeta{Name: "w"}, Status: api.Status{
			Phase: c.workflow, FinishedAt: metav1.NewTime(workflowEnd),
			Nodes: map[string]*api.Node{"w": {ID: "w", Name: "w", Type: api.TypePod, Phase: c.node, FinishedAt: metav1.NewTime(nodeEnd)}},
		}}
		p := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: "w", Finalizers: []string{api.Finalizer}, Labels: map[string]string{api.LabelShard: "3"},
				Annotations: map[string]string{api.AnnotationNodeID: "w", api.AnnotationPodGCStrategy: c.gc},
			},
			Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: c.state}}},
		}
		if !c.unbound {
			p.Spec.NodeName = "host"
		}
		if c.stopped {
			p.Spec.ActiveDeadlineSeconds = new(int64(1))
		}
		if got := newLedger(wf, Term{}).settle(p, "3", nodeEnd.Add(c.after)); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestThePodOfAStoppingNodeIsStoppedAndKept(t *testing.T) {
	since := time.Unix(1000, 0)
	deleted := settlement{deletion: deleteNow, change: store.PodChange{Shard: "3"}}
	for name, c := range map[string]struct {
		edit  func(*corev1.Pod)
		after time.Duration
		want  settlement
	}{
		"running":       {func(*corev1.Pod) {}, 0, settlement{change: store.PodChange{Stop: true, StoppedAt: 1000}, recheckAt: since.Add(40 * time.Second)}},
		"will not stop": {func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = new(int64(1)) }, time.Minute, deleted},
		"gated": {func(p *corev1.Pod) {
			p.Spec.NodeName, p.Spec.SchedulingGates = "", []corev1.PodSchedulingGate{{Name: api.SchedulingGate}}
		}, 0, deleted},
		"being deleted": {func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: since} }, time.Minute, settlement{}},
		"ended":         {func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }, time.Minute, settlement{}},
	} {
		at := metav1.NewTime(since)
		wf := &api.Workflow{
			ObjectMeta: metav1.ObjectMeta{Name: "w", Annotations: map[string]string{api.AnnotationStarting: "uid"}},
			Status: api.Status{Nodes: map[string]*api.Node{
				"w": {ID: "w", Name: "w", Type: api.TypePod, Phase: api.Running, Message: api.StoppingPod + "timeout", StartedAt: at, FinishedAt: at},
			}},
		}
		p := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: "w", UID: "uid", Finalizers: []string{api.Finalizer}, Labels: map[string]string{api.LabelShard: "3"},
				Annotations: map[string]string{api.AnnotationNodeID: "w"},
			},
			Spec:   corev1.PodSpec{NodeName: "host"},
			Status: corev1.PodStatus{Phase: corev1.PodRunning},
		}
		c.edit(p)
		if got := newLedger(wf, Term{}).settle(p, "3", since.Add(c.after)); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAWorkflowCannotOverrideTheMarksOrBypassTheGate(t *testing.T) {
	p := fenced(engine.Start{NodeID: "n", Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{api.LabelShard: "9", api.LabelCompleted: "true", api.LabelInstanceID: "other"},
			Annotations: map[string]string{api.AnnotationAdmitted: "true", api.AnnotationNodeID: "x", api.AnnotationFence: "x"},
		},
		Spec: corev1.PodSpec{NodeName: "host"},
	}}, stamp{"lease", 2, "uid", 7}, "3", "")

	wantLabels := map[string]string{api.LabelShard: "3", api.LabelCompleted: "false"}
	wantAnnotations := map[string]string{api.AnnotationNodeID: "n", api.AnnotationFence: "lease/2/uid/7"}
	if !reflect.DeepEqual(p.Labels, wantLabels) || !reflect.DeepEqual(p.Annotations, wantAnnotations) || !api.Gated(p) || !held(p) {
		t.Errorf("metadata: %+v", p.ObjectMeta)
	}
	pin := p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0]
	if p.Spec.NodeName != "" || pin.Key != "metadata.name" || pin.Values[0] != "host" {
		t.Errorf("nodeName %q, affinity %+v", p.Spec.NodeName, pin)
	}
}

func TestAStoppedPodsPatienceRunsFromItsStop(t *testing.T) {
	w := submit(t)
	o := w.claim()
	o.work()
	w.bind("a")
	w.patchPod("a", `{"status":{"phase":"Running"}}`, "status")
	nodeEnd, now := time.Now().Add(-time.Hour), time.Now()
	p := must(carryOut(t.Context(), kube, w.pod("a"), stop(w.pod("a"), nodeEnd, now), nil))
	for after, want := range map[time.Duration]deletion{time.Second: keep, 38 * time.Second: keep, 40 * time.Second: deleteNow} {
		if got := stop(p, nodeEnd, now.Add(after)); got.deletion != want || got.change.Stop {
			t.Errorf("%s after the stop: %+v", after, got)
		}
	}
}

func TestAnInjectedSidecarIsAwaitedWithoutItsPermits(t *testing.T) {
	w := submit(t)
	o := w.claim()
	o.work()
	now, p := time.Now(), w.pod("a")
	w.exit("a", 0)
	o.work()
	p.Annotations[api.AnnotationPermits], p.Spec.NodeName = "m", "host"
	p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "mesh"})
	p.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "main", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(now)}}},
		{Name: "mesh", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}
	s := newLedger(w.workflow(), Term{}).settle(p, "0", now)
	if s.writes() || s.done || occupies(p, now) {
		t.Errorf("the settlement is %+v, and its holding permits is %t", s, occupies(p, now))
	}
	halted := func(h engine.StoredShutdown) settlement {
		return s.unlessHalted(func() engine.StoredShutdown { return h }, p, now)
	}
	if deadline := now.Add(time.Second); !halted(engine.StoredShutdown{Steps: true}).change.Stop || !halted(engine.StoredShutdown{Deadline: deadline}).recheckAt.Equal(deadline) {
		t.Error("a halt waits for the sidecar")
	}
}
